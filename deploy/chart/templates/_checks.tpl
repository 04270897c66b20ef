{{/* Refuses values that would install, and then lose data, leak credentials or never start. */}}
{{- define "leadkey.checks" -}}
{{- $v := .Values }}
{{- $shared := include "leadkey.shared" . }}
{{- $embedded := include "leadkey.embedded" . }}
{{- $settings := include "leadkey.settings" . | fromJson }}

{{- $_ := required "image.repository is required: build deploy/Dockerfile, and push it to your registry" $v.image.repository }}
{{- $_ := required "secretName is required: a Secret whose key `secret` holds 32 or more random bytes" $v.secretName }}
{{- if not $v.config.auth.issuers }}
  {{- fail "config.auth.issuers is empty: no call could be verified" }}
{{- end }}

{{- range $path, $_ := $v.files }}
  {{- if or (eq $path "leadkey.toml") (not (regexMatch "^\\w[\\w.-]*(/\\w[\\w.-]*)*$" $path)) }}
    {{- fail (printf "files: `%s` must be a relative path of letters, digits and ._- other than leadkey.toml" $path) }}
  {{- end }}
{{- end }}
{{- if not $settings.schema.files }}
  {{- fail "files has no .proto file: there is nothing to serve" }}
{{- end }}
{{- range $settings.schema.files }}
  {{- if not (hasKey $v.files .) }}{{ fail (printf "config.schema.files names `%s`, which is not in files" .) }}{{ end }}
{{- end }}

{{- range $fixed := list "listen.grpc" "listen.admin" "listen.probes" "listen.metrics" "listen.tls" "listen.socket_mode" "auth.secret_file" "budget.state_file" }}
  {{- $path := splitList "." $fixed }}
  {{- if hasKey (get $v.config (first $path) | default dict) (last $path) }}
    {{- fail (printf "config.%s is set by the chart, to match the pod's ports and volumes" $fixed) }}
  {{- end }}
{{- end }}
{{- range $name, $_ := $v.env }}
  {{- if regexMatch "^LEADKEY_(CONFIG$|LISTEN__|BUDGET__|BACKEND__($|KIND|PATH))" (upper $name) }}
    {{- fail (printf "env.%s would hide a setting from the chart's checks: put it in config" $name) }}
  {{- end }}
{{- end }}

{{- if contains "{tenant}" (dig "tables" "leadkey_control" "" $settings | toString) }}
  {{- fail "config.tables.leadkey_control cannot hold {tenant}: all tenants share the control table" }}
{{- end }}

{{- if ne (values $v.ports | toStrings | uniq | len) (len $v.ports) }}
  {{- fail "ports must differ from each other" }}
{{- end }}
{{- if and $v.monitoring.podMonitor (not $v.monitoring.metrics) }}
  {{- fail "monitoring.podMonitor needs monitoring.metrics" }}
{{- end }}
{{- range list "containers" "serviceAccountName" }}
  {{- if hasKey $v.pod . }}{{ fail (printf "pod.%s is set by the chart: see `containers` and `serviceAccount`" .) }}{{ end }}
{{- end }}

{{- if $shared }}
  {{- $_ := required "mode `shared` needs tls.secretName: tokens would cross the network in the clear" $v.tls.secretName }}
  {{- if $v.containers }}{{ fail "containers is for mode `sidecar`" }}{{ end }}
{{- else }}
  {{- if or $v.tls.secretName $v.tls.clientCaSecretName $v.service.spec $v.service.annotations }}
    {{- fail "tls and service are for mode `shared`" }}
  {{- end }}
  {{- if and (not $v.containers) .Chart.IsRoot }}
    {{- fail "mode `sidecar` needs the application's `containers`, unless a parent chart has the workload" }}
  {{- end }}
  {{- if $v.pod.shareProcessNamespace }}
    {{- fail "pod.shareProcessNamespace would let the application read Leadkey's secrets through /proc" }}
  {{- end }}
  {{- $podHasRole := hasKey $v.serviceAccount.annotations "eks.amazonaws.com/role-arn" }}
  {{- if and $podHasRole (not $embedded) (not $v.aws.roleArn) }}
    {{- fail "the eks.amazonaws.com/role-arn annotation gives its role to the application: put Leadkey's in aws.roleArn" }}
  {{- end }}
  {{- if and $v.aws.roleArn (eq $v.aws.audience "sts.amazonaws.com") (or $podHasRole (not $v.serviceAccount.create)) }}
    {{- fail "the application may hold a token of this service account for sts.amazonaws.com, and could assume aws.roleArn with it: set aws.audience to one of Leadkey's own" }}
  {{- end }}
{{- end }}

{{- if $embedded }}
  {{- if or (kindIs "invalid" $v.replicas) (gt (int $v.replicas) 1) }}
    {{- fail "the embedded engine runs in one process: set replicas to 1, or use DynamoDB" }}
  {{- end }}
  {{- if not (or $shared $v.containers) }}
    {{- fail "the embedded engine needs the chart's own Deployment, which keeps it to one replica" }}
  {{- end }}
  {{- if not (hasPrefix "/var/lib/leadkey/" (clean $settings.backend.path)) }}
    {{- fail "config.backend.path must be inside /var/lib/leadkey, which is the volume that lasts" }}
  {{- end }}
  {{- if $v.aws.roleArn }}{{ fail "aws.roleArn is for DynamoDB: the embedded engine needs no role" }}{{ end }}
{{- else }}
  {{- if or $v.storage.existingClaim $v.storage.className }}{{ fail "storage is for the embedded engine" }}{{ end }}
  {{- $provision := $settings.provision | default dict }}
  {{- $hasRegion := or (dig "control" "region" "" $settings) (hasKey $v.env "LEADKEY_CONTROL__REGION") }}
  {{- range append (values ($provision.tables | default dict)) $provision }}
    {{- if and (gt (len (.regions | default list)) 1) (not $hasRegion) }}
      {{- fail "tables with replicas need config.control.region: every Region's sidecars share one control table" }}
    {{- end }}
  {{- end }}
  {{- $capped := regexMatch "\"(daily|monthly)\":\\{\"(dollars|read_units|write_units)\"" (toJson $settings.budget) }}
  {{- if and $capped (not $v.config.fleet) (not (hasKey $v.env "LEADKEY_FLEET__URL")) }}
    {{- fail "a daily or monthly cap needs config.fleet: without it, each new pod starts with nothing spent" }}
  {{- end }}
{{- end }}
{{- end }}
