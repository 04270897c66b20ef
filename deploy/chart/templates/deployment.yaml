{{- $shared := include "leadkey.shared" . }}
{{- $embedded := include "leadkey.embedded" . }}
{{- if or $shared .Values.containers -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "leadkey.metadata" . | nindent 2 }}
spec:
  {{- if not (kindIs "invalid" .Values.replicas) }}
  replicas: {{ .Values.replicas }}
  {{- end }}
  strategy:
    {{- if $embedded }}
    # Not a StatefulSet, which `kubectl scale` would give a second, empty database. Here a second pod cannot start.
    type: Recreate
    {{- else }}
    type: RollingUpdate
    rollingUpdate: { maxUnavailable: 0, maxSurge: 25% }
    {{- end }}
  selector:
    matchLabels:
      {{- include "leadkey.podLabels" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "leadkey.podLabels" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      annotations:
        {{- mergeOverwrite (include "leadkey.podAnnotations" . | fromYaml) .Values.podAnnotations | toYaml | nindent 8 }}
    spec:
      serviceAccountName: {{ include "leadkey.serviceAccountName" . | quote }}
      {{- $defaults := dict }}
      {{- if $embedded }}
        {{- $defaults = dict "securityContext" (dict "fsGroup" 65532 "fsGroupChangePolicy" "OnRootMismatch") }}
      {{- end }}
      {{- with mergeOverwrite $defaults (omit .Values.pod "volumes" "initContainers") }}
      {{- toYaml . | nindent 6 }}
      {{- end }}
      {{- if or $embedded (not $shared) .Values.pod.initContainers }}
      initContainers:
        {{- if $embedded }}
        - name: leadkey-tables
          args: [table, apply, --config, /etc/leadkey/config/leadkey.toml]
          {{- include "leadkey.process" . | nindent 10 }}
        {{- end }}
        {{- if not $shared }}
        {{- include "leadkey.container" . | nindent 8 }}
        {{- end }}
        {{- with .Values.pod.initContainers }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      {{- end }}
      containers:
        {{- if $shared }}
        {{- include "leadkey.container" . | nindent 8 }}
        {{- end }}
        {{- range deepCopy .Values.containers }}
        {{- $_ := set . "env" (concat (include "leadkey.clientEnv" $ | fromYamlArray) (.env | default list)) }}
        {{- $_ := set . "volumeMounts" (concat (include "leadkey.clientMount" $ | fromYamlArray) (.volumeMounts | default list)) }}
        {{- list . | toYaml | nindent 8 }}
        {{- end }}
      volumes:
        {{- include "leadkey.volumes" . | nindent 8 }}
        {{- with .Values.pod.volumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
{{- end }}
