{{- if include "leadkey.shared" . -}}
apiVersion: v1
kind: Service
metadata:
  {{- include "leadkey.metadata" . | nindent 2 }}
  {{- with .Values.service.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  {{- /* A mesh must pass the connection through: Leadkey ends the TLS. */}}
  {{- $port := dict "name" "grpc" "port" .Values.ports.grpc "targetPort" "grpc" "appProtocol" "tls" }}
  {{- $defaults := dict "selector" (include "leadkey.podLabels" . | fromYaml) "ports" (list $port) }}
  {{- mergeOverwrite $defaults .Values.service.spec | toYaml | nindent 2 }}
{{- end }}
