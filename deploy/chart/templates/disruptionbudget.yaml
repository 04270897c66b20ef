{{- if and (include "leadkey.shared" .) (not (include "leadkey.embedded" .)) -}}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "leadkey.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      {{- include "leadkey.podLabels" . | nindent 6 }}
{{- end }}
