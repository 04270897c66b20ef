{{/* Leadkey's parts of a pod. A parent chart includes them with .Subcharts.leadkey. */}}

{{/* An entry of initContainers in sidecar mode, and of containers in shared mode. */}}
{{- define "leadkey.container" -}}
- name: leadkey
  args: [serve, --config, /etc/leadkey/config/leadkey.toml]
  {{- if include "leadkey.shared" . }}
  lifecycle:
    # Serves on while the Service's endpoints forget this pod.
    preStop:
      sleep: { seconds: 5 }
  {{- else }}
  # A native sidecar: it starts before the application, stops after it, and lets a Job finish.
  restartPolicy: Always
  {{- end }}
  ports:
    {{- if include "leadkey.shared" . }}
    - { name: grpc, containerPort: {{ .Values.ports.grpc }} }
    {{- end }}
    - { name: leadkey-probes, containerPort: {{ .Values.ports.probes }} }
    {{- if .Values.monitoring.metrics }}
    - { name: leadkey-metrics, containerPort: {{ .Values.ports.metrics }} }
    {{- end }}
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
  {{- include "leadkey.process" . | nindent 2 }}
{{- end }}

{{/* What `serve` and `table apply` have in common. */}}
{{- define "leadkey.process" -}}
{{- with .Values.image -}}
image: {{ printf "%s%s" .repository (ternary (print "@" .digest) (print ":" (.tag | default $.Chart.AppVersion)) (ne .digest "")) | quote }}
imagePullPolicy: {{ .pullPolicy }}
{{- end }}
env:
  {{- range $name, $value := mergeOverwrite (include "leadkey.awsEnvironment" . | fromYaml) .Values.env }}
  - name: {{ quote $name }}
    {{- if kindIs "map" $value }}
    valueFrom: {{ toJson $value }}
    {{- else }}
    {{- /* The kubelet expands $(NAME), and reads $$ as $. */}}
    value: {{ replace "$" "$$" $value | toJson }}
    {{- end }}
  {{- end }}
resources:
  {{- $memory := dig "limits" "memory" (include "leadkey.memory" .) .Values.resources }}
  {{- $memory = dig "requests" "memory" $memory .Values.resources }}
  {{- $defaults := dict "requests" (dict "memory" $memory) "limits" (dict "memory" $memory) }}
  {{- mergeOverwrite $defaults .Values.resources | toYaml | nindent 2 }}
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
  {{- if include "leadkey.shared" . }}
  - { name: leadkey-tls, mountPath: /etc/leadkey/tls, readOnly: true }
  {{- else }}
  - { name: leadkey-socket, mountPath: /run/leadkey }
  {{- end }}
  {{- if .Values.aws.roleArn }}
  - { name: leadkey-aws, mountPath: /etc/leadkey/aws, readOnly: true }
  {{- end }}
  {{- with .Values.volumeMounts }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
{{- end }}

{{/* What EKS's webhook would give to every container of the pod. The node's role is never used. */}}
{{- define "leadkey.awsEnvironment" -}}
AWS_EC2_METADATA_DISABLED: "true"
{{- with .Values.aws.roleArn }}
AWS_ROLE_ARN: {{ quote . }}
AWS_ROLE_SESSION_NAME: {{ include "leadkey.name" $ }}
AWS_WEB_IDENTITY_TOKEN_FILE: /etc/leadkey/aws/token
{{- end }}
{{- end }}

{{/* The process, its responses, requests and large values in flight, and twice the bounds of the cache and the engine. */}}
{{- define "leadkey.memory" -}}
{{- $cache := dig "cache" "max_mb" 64 .Values.config }}
{{- $engine := ternary (dig "backend" "memory_mb" 256 .Values.config) 0 (eq (include "leadkey.embedded" .) "true") }}
{{- $requests := div (dig "limits" "bytes_in_flight" 67108864 .Values.config) 1048576 }}
{{- $hasLarge := regexMatch `\blarge\s*[=:.{]` (values .Values.files | join " ") }}
{{- $large := ternary (dig "large" "in_flight_mb" 128 .Values.config) 0 $hasLarge }}
{{- add 64 128 $requests (mul 4 $large) (mul 2 (add $cache $engine)) }}Mi
{{- end }}

{{- define "leadkey.volumes" -}}
# One volume, so that the configuration and the schema change together.
- name: leadkey-config
  configMap:
    name: {{ include "leadkey.name" . }}
    items:
      - { key: leadkey.toml, path: leadkey.toml }
      {{- range $path, $_ := .Values.files }}
      - { key: {{ include "leadkey.fileKey" $path | quote }}, path: {{ quote $path }} }
      {{- end }}
- name: leadkey-secrets
  secret: { secretName: {{ quote .Values.secretName }} }
- name: leadkey-state
  {{- if include "leadkey.embedded" . }}
  persistentVolumeClaim: { claimName: {{ .Values.storage.existingClaim | default (include "leadkey.name" .) | quote }} }
  {{- else }}
  emptyDir: {}
  {{- end }}
{{- if include "leadkey.shared" . }}
- name: leadkey-tls
  projected:
    sources:
      - secret:
          name: {{ quote .Values.tls.secretName }}
          items: [{ key: tls.crt, path: tls.crt }, { key: tls.key, path: tls.key }]
      {{- with .Values.tls.clientCaSecretName }}
      - secret:
          name: {{ quote . }}
          items: [{ key: ca.crt, path: ca.crt }]
      {{- end }}
{{- else }}
- name: leadkey-socket
  emptyDir: { medium: Memory, sizeLimit: 1Mi }
{{- end }}
{{- if .Values.aws.roleArn }}
- name: leadkey-aws
  projected:
    sources:
      - serviceAccountToken: { path: token, audience: {{ quote .Values.aws.audience }}, expirationSeconds: 3600 }
{{- end }}
{{- end }}

{{- define "leadkey.podAnnotations" -}}
leadkey/restart-checksum: {{ include "leadkey.restartChecksum" . | quote }}
{{- if .Values.aws.roleArn }}
eks.amazonaws.com/skip-containers: leadkey
{{- end }}
{{- end }}

{{/* For the application's container. Read-only is enough to connect, and keeps it from replacing the socket. */}}
{{- define "leadkey.clientMount" -}}
- { name: leadkey-socket, mountPath: /run/leadkey, readOnly: true }
{{- end }}

{{- define "leadkey.clientEnv" -}}
- { name: LEADKEY_ADDRESS, value: {{ include "leadkey.socket" . | quote }} }
{{- end }}
