{{- $leadkey := .Subcharts.leadkey -}}
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ .Release.Name | quote }}
spec:
  template:
    metadata:
      labels:
        {{- include "leadkey.podLabels" $leadkey | nindent 8 }}
      annotations:
        {{- include "leadkey.podAnnotations" $leadkey | nindent 8 }}
    spec:
      restartPolicy: Never
      serviceAccountName: {{ include "leadkey.serviceAccountName" $leadkey | quote }}
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 60
      initContainers:
        {{- include "leadkey.container" $leadkey | nindent 8 }}
      containers:
        - name: application
          image: registry.example.com/notes:1.0.0
          env:
            {{- include "leadkey.clientEnv" $leadkey | nindent 12 }}
          volumeMounts:
            {{- include "leadkey.clientMount" $leadkey | nindent 12 }}
      volumes:
        {{- include "leadkey.volumes" $leadkey | nindent 8 }}
