# Leadkey's values go here, with no `containers`. Add those of ../notes.yaml.
leadkey:
  config:
    backend:
      region: us-east-1
  aws:
    roleArn: arn:aws:iam::123456789012:role/notes-leadkey
