# Beside an application, on DynamoDB.
replicas: 2

config:
  backend:
    region: us-east-1

aws:
  roleArn: arn:aws:iam::123456789012:role/notes-leadkey

containers:
  - name: application
    image: registry.example.com/notes:1.0.0
    securityContext:
      runAsNonRoot: true
      allowPrivilegeEscalation: false
      capabilities: { drop: [ALL] }
      seccompProfile: { type: RuntimeDefault }
