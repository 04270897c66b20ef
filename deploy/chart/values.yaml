# docs/deployment.md explains these, and deploy/examples has complete sets.

# sidecar: in the application's pod, on a Unix socket. shared: a Deployment of its own, behind a Service, with TLS.
mode: sidecar

image:
  # Required: where you pushed the image that deploy/Dockerfile builds.
  repository: ""
  # Default: the chart's appVersion.
  tag: ""
  # Takes the place of the tag.
  digest: ""
  pullPolicy: IfNotPresent

# null leaves the number to an autoscaler. The embedded engine takes 0 or 1.
replicas: 1

# The text of the files beside leadkey.toml, by path: the schema, its imports, a key set.
#   --set-file 'files.shop/v1/shop\.proto=examples/shop/shop/v1/shop.proto'
files: {}

# leadkey.toml, as YAML. The chart sets the listeners and the paths of its volumes, and serves every .proto in `files`
# unless schema.files says otherwise.
config:
  backend:
    kind: dynamodb
  auth:
    issuers: []
  # The table of schemas and leases, which `leadkey table apply` creates beside the others.
  # tables:
  #   leadkey_control: prod-leadkey-control
  # Required where tables have replicas, and the same in every Region's release.
  # control:
  #   region: us-east-1

# Required: a Secret of yours, mounted at /etc/leadkey/secrets. Its key `secret` seals page and session tokens.
secretName: ""

aws:
  # The IAM role that Leadkey's container alone assumes, with a token of the service account.
  roleArn: ""
  # That token's audience. Where the application has a role too, give Leadkey an audience of its own.
  audience: sts.amazonaws.com

# More variables for Leadkey's container: NAME: text, or NAME: { secretKeyRef: ... }.
env: {}
# More mounts for it, of pod.volumes: a disk for backups, say.
volumeMounts: []

# Leadkey runs a thread for each core of its CPU limit. Memory that is left out follows from `config`.
resources:
  requests:
    cpu: 100m
  limits:
    cpu: "1"

# Sidecar mode: the application's containers. Each gets the socket and LEADKEY_ADDRESS. With none the chart makes no
# Deployment, and a parent chart adds Leadkey to a workload of its own.
containers: []

# Laid over the pod's spec. `volumes` and `initContainers` follow the chart's own.
pod:
  automountServiceAccountToken: false
  # For the application's stop and then Leadkey's drain, which takes up to config.shutdown.timeout. A sidecar
  # that is killed before then keeps its lease, which holds up schema changes.
  terminationGracePeriodSeconds: 60
podLabels: {}
podAnnotations: {}

serviceAccount:
  create: true
  # Default: the release's name, with -leadkey.
  name: ""
  annotations: {}

# Shared mode.
tls:
  # Required: a kubernetes.io/tls Secret, such as cert-manager writes.
  secretName: ""
  # Turns on mutual TLS: a Secret whose `ca.crt` the clients' certificates must chain to.
  clientCaSecretName: ""
service:
  annotations: {}
  # Laid over the Service's spec: type, clusterIP, loadBalancerClass.
  spec: {}

# The embedded engine's volume, which `helm uninstall` keeps.
storage:
  size: 10Gi
  className: ""
  existingClaim: ""

# "::" on an IPv6 cluster.
bindAddress: 0.0.0.0
ports:
  # Shared mode.
  grpc: 7070
  # Usage by tenant, on the pod's loopback alone.
  admin: 7071
  probes: 7072
  metrics: 7073

monitoring:
  # Opens ports.metrics. No metric names a tenant or a key.
  metrics: true
  # For the Prometheus Operator.
  podMonitor: false
  # The alerts and the dashboard cover every release, so turn them on in one.
  prometheusRule: false
  dashboard: false
  # What your Prometheus selects monitors and rules by.
  labels: {}
