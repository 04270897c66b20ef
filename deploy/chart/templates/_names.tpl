{{/* Always holds "leadkey", by which the alerts find the scrape job. */}}
{{- define "leadkey.name" -}}
{{ ternary .Release.Name (printf "%s-leadkey" .Release.Name) (contains "leadkey" .Release.Name) }}
{{- end }}

{{- define "leadkey.serviceAccountName" -}}
{{ .Values.serviceAccount.name | default (include "leadkey.name" .) }}
{{- end }}

{{/* A label of its own, so that a parent chart's pods can carry it beside theirs. */}}
{{- define "leadkey.podLabels" -}}
leadkey/release: {{ .Release.Name | quote }}
{{- end }}

{{/* Ends inside `labels`, so that a caller can add more. */}}
{{- define "leadkey.metadata" -}}
name: {{ include "leadkey.name" . }}
{{ include "leadkey.placement" . }}
{{- end }}

{{- define "leadkey.placement" -}}
namespace: {{ .Release.Namespace | quote }}
labels:
  app.kubernetes.io/name: leadkey
  app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{/* These two give "true" or nothing. */}}
{{- define "leadkey.shared" }}{{ if eq .Values.mode "shared" }}true{{ end }}{{ end }}
{{- define "leadkey.embedded" }}{{ if eq .Values.config.backend.kind "embedded" }}true{{ end }}{{ end }}
