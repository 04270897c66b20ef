# Made by deploy/manifests/render sidecar. Copy it, and put in your own images, role, issuer and schema.
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: "notes-leadkey"
  labels:
    app.kubernetes.io/name: leadkey
    app.kubernetes.io/instance: "notes"

---
apiVersion: v1
kind: ConfigMap
metadata:
  name: notes-leadkey
  labels:
    app.kubernetes.io/name: leadkey
    app.kubernetes.io/instance: "notes"
data:
  22082798-notes.proto: |
    syntax = "proto3";
    package notes.v1;
    import "leadkey/v1/options.proto";

    option (leadkey.v1.table) = { name: "notes" partition_key: "PK" };

    service Notes {
      rpc CreateNote(Note) returns (Note) {
        option (leadkey.v1.pattern) = { create: { entity: "Note" } };
      }
      rpc GetNote(GetNoteRequest) returns (Note) {
        option (leadkey.v1.pattern) = { get: { entity: "Note" } cache: { max_age: "30s" } };
      }
    }

    message Note {
      option (leadkey.v1.entity) = { key: { partition: "{$tenant}#{id}" } };
      string id = 1;
      string text = 2;
    }
    message GetNoteRequest { string id = 1; }
  leadkey.toml: |
    [auth]
    issuers = [{ audience = "notes", issuer = "https://login.example.com/", tenant_claim = "tenant_id" }]
    secret_file = "/etc/leadkey/secrets/secret"

    [backend]
    kind = "dynamodb"
    region = "us-east-1"

    [budget]
    state_file = "/var/lib/leadkey/spend.jsonl"

    [listen]
    admin = "127.0.0.1:7071"
    grpc = "unix:/run/leadkey/grpc.sock"
    metrics = "0.0.0.0:7073"
    probes = "0.0.0.0:7072"
    socket_mode = "666"

    [schema]
    files = ["notes/v1/notes.proto"]
    include = ["."]

---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: notes-leadkey
  labels:
    app.kubernetes.io/name: leadkey
    app.kubernetes.io/instance: "notes"
spec:
  replicas: 2
  strategy:
    type: RollingUpdate
    rollingUpdate: { maxUnavailable: 0, maxSurge: 25% }
  selector:
    matchLabels:
      leadkey/release: "notes"
  template:
    metadata:
      labels:
        leadkey/release: notes
      annotations:
        eks.amazonaws.com/skip-containers: leadkey
        leadkey/restart-checksum: 816e05b6c35fe30641a91bb01cbd39ac84f9cb4ddc89a978ac7125942b4ea372
    spec:
      serviceAccountName: "notes-leadkey"
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 60
      initContainers:
        - name: leadkey
          args: [serve, --config, /etc/leadkey/config/leadkey.toml]
          # A native sidecar: it starts before the application, stops after it, and lets a Job finish.
          restartPolicy: Always
          ports:
            - { name: leadkey-probes, containerPort: 7072 }
            - { name: leadkey-metrics, containerPort: 7073 }
          # Not /readyz, which waits for an issuer's keys: the issuer may be the application.
          startupProbe:
            httpGet: { path: /healthz, port: leadkey-probes }
            periodSeconds: 1
            failureThreshold: 300
          readinessProbe:
            httpGet: { path: /readyz, port: leadkey-probes }
            periodSeconds: 5
            timeoutSeconds: 3
          livenessProbe:
            httpGet: { path: /healthz, port: leadkey-probes }
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          image: "registry.example.com/leadkey:0.1.0"
          imagePullPolicy: IfNotPresent
          env:
            - name: "AWS_EC2_METADATA_DISABLED"
              value: "true"
            - name: "AWS_ROLE_ARN"
              value: "arn:aws:iam::123456789012:role/notes-leadkey"
            - name: "AWS_ROLE_SESSION_NAME"
              value: "notes-leadkey"
            - name: "AWS_WEB_IDENTITY_TOKEN_FILE"
              value: "/etc/leadkey/aws/token"
          resources:
            limits:
              cpu: "1"
              memory: 384Mi
            requests:
              cpu: 100m
              memory: 384Mi
          securityContext:
            runAsNonRoot: true
            runAsUser: 65532
            runAsGroup: 65532
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
            seccompProfile: { type: RuntimeDefault }
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - { name: leadkey-config, mountPath: /etc/leadkey/config, readOnly: true }
            - { name: leadkey-secrets, mountPath: /etc/leadkey/secrets, readOnly: true }
            - { name: leadkey-state, mountPath: /var/lib/leadkey }
            - { name: leadkey-socket, mountPath: /run/leadkey }
            - { name: leadkey-aws, mountPath: /etc/leadkey/aws, readOnly: true }
      containers:
        - env:
          - name: LEADKEY_ADDRESS
            value: unix:/run/leadkey/grpc.sock
          image: registry.example.com/notes:1.0.0
          name: application
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop:
              - ALL
            runAsNonRoot: true
            seccompProfile:
              type: RuntimeDefault
          volumeMounts:
          - mountPath: /run/leadkey
            name: leadkey-socket
            readOnly: true
      volumes:
        # One volume, so that the configuration and the schema change together.
        - name: leadkey-config
          configMap:
            name: notes-leadkey
            items:
              - { key: leadkey.toml, path: leadkey.toml }
              - { key: "22082798-notes.proto", path: "notes/v1/notes.proto" }
        - name: leadkey-secrets
          secret: { secretName: "leadkey-secrets" }
        - name: leadkey-state
          emptyDir: {}
        - name: leadkey-socket
          emptyDir: { medium: Memory, sizeLimit: 1Mi }
        - name: leadkey-aws
          projected:
            sources:
              - serviceAccountToken: { path: token, audience: "sts.amazonaws.com", expirationSeconds: 3600 }
