{{- include "leadkey.checks" . -}}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "leadkey.metadata" . | nindent 2 }}
data:
  {{- $data := dict "leadkey.toml" (print (include "leadkey.toml" (include "leadkey.settings" . | fromJson) | trim) "\n") }}
  {{- range $path, $text := .Values.files }}
    {{- $_ := set $data (include "leadkey.fileKey" $path) $text }}
  {{- end }}
  {{- toYaml $data | nindent 2 }}
