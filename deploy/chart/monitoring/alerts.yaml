# A Prometheus rule file. The scrape job's name must hold "leadkey", as the chart's does.
groups:
  - name: leadkey-calls
    rules:
      - alert: LeadkeyBackendFailing
        expr: |
          sum by (namespace, job, method) (rate(leadkey_calls_total{outcome=~"BACKEND_UNAVAILABLE|OUTCOME_UNKNOWN"}[5m]))
            / sum by (namespace, job, method) (rate(leadkey_calls_total[5m])) > 0.05
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "{{ $value | humanizePercentage }} of {{ $labels.method }} calls fail at the backend"
          description: The log has the backend's own error. Check the role's permissions, the tables and the network.

      - alert: LeadkeyThrottled
        expr: |
          sum by (namespace, job, method) (rate(leadkey_throttled_total[5m]))
            / sum by (namespace, job, method) (rate(leadkey_calls_total[5m])) > 0.01
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "The backend throttles {{ $value | humanizePercentage }} of {{ $labels.method }} calls, after retries"
          description: The dashboard has the backend's reason. /hot-keys on the admin port names a hot partition key.

      - alert: LeadkeyOverBudget
        expr: |
          sum by (namespace, job, method) (rate(leadkey_calls_total{outcome="OVER_BUDGET"}[5m]))
            / sum by (namespace, job, method) (rate(leadkey_calls_total[5m])) > 0.1
        for: 15m
        labels: { severity: info }
        annotations:
          summary: "Budgets refuse {{ $value | humanizePercentage }} of {{ $labels.method }} calls"
          description: /usage on the admin port names the tenants.

      - alert: LeadkeyTokensRefused
        expr: |
          sum by (namespace, job) (rate(leadkey_calls_total{outcome="BAD_TOKEN"}[5m]))
            / sum by (namespace, job) (rate(leadkey_calls_total[5m])) > 0.25
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $value | humanizePercentage }} of calls to {{ $labels.job }} have no valid token"
          description: The audit log has the refusals. Check the issuer's keys, the audience and the clocks.

      # The short window keeps one burst from lasting as long as `for`.
      - alert: LeadkeyOverloaded
        expr: |
          sum by (namespace, job) (rate(leadkey_transport_refusals_total{reason="OVERLOADED"}[2m])) > 0
            or sum by (namespace, job) (rate(leadkey_calls_total{outcome="OVERLOADED"}[2m])) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.job }} keeps shedding calls"
          description: Each refusal names its limit. Look for a slow backend first, then add replicas or raise the limit.

      - alert: LeadkeySlowCalls
        expr: |
          histogram_quantile(0.99, sum by (namespace, job, method, le) (rate(leadkey_call_duration_seconds_bucket[5m]))) > 1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "Over 1% of {{ $labels.method }} calls take more than a second"
          description: Check retries, throttling and skipped items on the dashboard.

      # One is enough. A series starts at its first event, which `increase` cannot see: `unless` finds that one.
      - alert: LeadkeyBadStoredItem
        expr: |
          sum by (namespace, job, method) (
            increase(leadkey_calls_total{outcome="BAD_STORED_ITEM"}[15m]) > 0
              or leadkey_calls_total{outcome="BAD_STORED_ITEM"}
                unless last_over_time(leadkey_calls_total{outcome="BAD_STORED_ITEM"}[1h] offset 15m)
          ) > 0
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.method }} read an item that does not fit the schema"
          description: The caller's error names the field. Look for a direct writer, or a field whose type has changed.

  - name: leadkey-processes
    rules:
      - alert: LeadkeyDown
        expr: up{job=~".*leadkey.*"} == 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} of {{ $labels.job }} does not answer"
          description: If it cannot start, the last lines of its log say why.

      - alert: LeadkeyReloadFailing
        expr: leadkey_reload_failing == 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} serves an old configuration, and may not start again"
          description: The log entry `reload failed` has the cause. A new table or index needs `leadkey table apply`.

      # Over all pods, since a rollout replaces them while the change goes on waiting.
      - alert: LeadkeySchemaPending
        expr: max by (namespace, job, table) (leadkey_schema_pending) > 0
        for: 1h
        labels: { severity: warning }
        annotations:
          summary: "A schema change to {{ $labels.table }} has been pending for over an hour"
          description: "`leadkey status` says what it waits for, such as an old sidecar or a backfill, and what to run."

      - alert: LeadkeyControlTableFailing
        expr: leadkey_control_failing == 1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} cannot reach the control table"
          description: It serves on, but schema changes wait for it, and its lease lapses after an hour. Check the role's permissions and the network.

      - alert: LeadkeyKeysNotFetched
        expr: increase(leadkey_jwks_failures_total[10m]) > 0
        for: 20m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} cannot fetch an issuer's signing keys"
          description: Tokens under a new key are refused now, and all of the issuer's once `jwks_max_outage` has passed.

      - alert: LeadkeyFleetLinkDown
        expr: leadkey_fleet_link_up == 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} has lost the fleet link"
          description: Budgets keep their last shares, caps miss the others' spend, and cached answers last to `max_age`.

      - alert: LeadkeyFeedFailing
        expr: increase(leadkey_feed_failures_total[2m]) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} keeps failing to get the changes of {{ $labels.table }}"
          description: Watches are late or refused. The log entry `the table's changes cannot be read` has the cause.

      # The gauge keeps its last value once nobody wants the changes, so only a sidecar that is reading counts.
      - alert: LeadkeyFeedBehind
        expr: leadkey_feed_behind_seconds > 60 and leadkey_feed_readers > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "The changes of {{ $labels.table }} are read {{ $value | humanizeDuration }} late"
          description: Watches are as late. Look for more than two readers of the stream, or a sidecar that lacks CPU.

      - alert: LeadkeySpendNotSaved
        expr: increase(leadkey_budget_save_failures_total[2m]) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} cannot write budget.state_file"
          description: A restart would forget recent spend toward daily and monthly caps. Check the volume.

      - alert: LeadkeyEngineNotWritable
        expr: leadkey_engine_writable == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "The embedded engine of {{ $labels.job }} refuses writes"
          description: Writes resume once the disk has room. After a failed write to disk, they need a restart.
