# Made by deploy/manifests/render shared. Copy it, and put in your own images, role, issuer and schema.
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: notes-leadkey
  labels:
    app.kubernetes.io/name: leadkey
    app.kubernetes.io/instance: "notes"
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      leadkey/release: "notes"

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
    grpc = "0.0.0.0:7070"
    metrics = "0.0.0.0:7073"
    probes = "0.0.0.0:7072"
    tls = { certificate = "/etc/leadkey/tls/tls.crt", key = "/etc/leadkey/tls/tls.key" }

    [schema]
    files = ["notes/v1/notes.proto"]
    include = ["."]

---
apiVersion: v1
kind: Service
metadata:
  name: notes-leadkey
  labels:
    app.kubernetes.io/name: leadkey
    app.kubernetes.io/instance: "notes"
spec:
  ports:
  - appProtocol: tls
    name: grpc
    port: 7070
    targetPort: grpc
  selector:
    leadkey/release: notes

---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: notes-leadkey
  labels:
    app.kubernetes.io/name: leadkey
    app.kubernetes.io/instance: "notes"
spec:
  replicas: 3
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
        leadkey/restart-checksum: c7a0a800174a77003ddfa89037e52bb1c0bc6594a27ebb7cd076a008393c8252
    spec:
      serviceAccountName: "notes-leadkey"
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 60
      containers:
        - name: leadkey
          args: [serve, --config, /etc/leadkey/config/leadkey.toml]
          lifecycle:
            # Serves on while the Service's endpoints forget this pod.
            preStop:
              sleep: { seconds: 5 }
          ports:
            - { name: grpc, containerPort: 7070 }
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
            - { name: leadkey-tls, mountPath: /etc/leadkey/tls, readOnly: true }
            - { name: leadkey-aws, mountPath: /etc/leadkey/aws, readOnly: true }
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
        - name: leadkey-tls
          projected:
            sources:
              - secret:
                  name: "leadkey-tls"
                  items: [{ key: tls.crt, path: tls.crt }, { key: tls.key, path: tls.key }]
        - name: leadkey-aws
          projected:
            sources:
              - serviceAccountToken: { path: token, audience: "sts.amazonaws.com", expirationSeconds: 3600 }
