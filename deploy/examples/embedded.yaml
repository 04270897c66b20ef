# A service of its own, on the embedded engine.
mode: shared

config:
  backend:
    kind: embedded

tls:
  secretName: leadkey-tls

storage:
  size: 20Gi
