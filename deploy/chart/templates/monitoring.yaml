{{- define "leadkey.monitoringMetadata" -}}
{{ include "leadkey.metadata" . }}
{{- with .Values.monitoring.labels }}{{ toYaml . | nindent 2 }}{{ end }}
{{- end }}

{{- if .Values.monitoring.podMonitor }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  {{- include "leadkey.monitoringMetadata" . | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "leadkey.podLabels" . | nindent 6 }}
  podMetricsEndpoints:
    - { port: leadkey-metrics, path: /metrics }
{{- end }}

{{- if .Values.monitoring.prometheusRule }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "leadkey.monitoringMetadata" . | nindent 2 }}
spec:
  {{- .Files.Get "monitoring/alerts.yaml" | nindent 2 }}
{{- end }}

{{- if .Values.monitoring.dashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "leadkey.name" . }}-dashboard
  {{- include "leadkey.placement" . | nindent 2 }}
    grafana_dashboard: "1"
data:
  leadkey.json: {{ .Files.Get "monitoring/dashboard.json" | toJson }}
{{- end }}
