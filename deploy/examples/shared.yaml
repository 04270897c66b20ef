# A service of its own, on DynamoDB.
mode: shared
replicas: 3

config:
  backend:
    region: us-east-1

aws:
  roleArn: arn:aws:iam::123456789012:role/notes-leadkey

tls:
  secretName: leadkey-tls
