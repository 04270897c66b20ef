# For `promtool test rules`. Each case lists every alert that fires, so it also shows that the others stay quiet.
rule_files: [../chart/monitoring/alerts.yaml]

tests:
  - name: a healthy sidecar, with a little of every trouble
    interval: 1m
    input_series:
      - { series: 'leadkey_calls_total{job="leadkey", method="Get", outcome="OK"}', values: 0+1000x60 }
      - { series: 'leadkey_calls_total{job="leadkey", method="Get", outcome="NOT_FOUND"}', values: 0+900x60 }
      - { series: 'leadkey_calls_total{job="leadkey", method="Get", outcome="BACKEND_UNAVAILABLE"}', values: 0+50x60 }
      - { series: 'leadkey_calls_total{job="leadkey", method="Get", outcome="OVER_BUDGET"}', values: 0+100x60 }
      - { series: 'leadkey_calls_total{job="leadkey", method="Get", outcome="BAD_TOKEN"}', values: 0+100x60 }
      - { series: 'leadkey_throttled_total{job="leadkey", method="Get"}', values: 0+10x60 }
      - { series: 'leadkey_call_duration_seconds_bucket{job="leadkey", method="Get", le="1"}', values: 0+995x60 }
      - { series: 'leadkey_call_duration_seconds_bucket{job="leadkey", method="Get", le="2.5"}', values: 0+1000x60 }
      - { series: 'leadkey_call_duration_seconds_bucket{job="leadkey", method="Get", le="+Inf"}', values: 0+1000x60 }
      - { series: 'up{job="leadkey"}', values: 1x60 }
      - { series: 'up{job="other"}', values: 0x60 }
      - { series: 'leadkey_reload_failing{job="leadkey"}', values: 0x60 }
      - { series: 'leadkey_fleet_link_up{job="leadkey"}', values: 1x60 }
      - { series: 'leadkey_control_failing{job="leadkey"}', values: 0x60 }
      - { series: 'leadkey_engine_writable{job="leadkey"}', values: 1x60 }
      - { series: 'leadkey_feed_readers{job="leadkey", table="shop"}', values: 1x60 }
      - { series: 'leadkey_feed_behind_seconds{job="leadkey", table="shop"}', values: 30x60 }
    promql_expr_test:
      - expr: &firing count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples: []

  - name: trouble that passes
    interval: 1m
    input_series:
      - { series: 'leadkey_transport_refusals_total{job="leadkey", reason="OVERLOADED"}', values: 0x4 500x55 }
      - { series: 'leadkey_jwks_failures_total{job="leadkey"}', values: 1x4 9x55 }
      - { series: 'leadkey_reload_failing{job="leadkey"}', values: 0x10 1x2 0x40 }
      - { series: 'up{job="leadkey"}', values: 1x10 0x2 1x40 }
      - { series: 'leadkey_control_failing{job="leadkey"}', values: 0x5 1x8 0x40 }
      - { series: 'leadkey_feed_failures_total{job="leadkey", table="shop"}', values: 1x4 1+60x3 181x50 }
      - { series: 'leadkey_feed_readers{job="leadkey", table="shop"}', values: 1x60 }
      - { series: 'leadkey_feed_behind_seconds{job="leadkey", table="shop"}', values: 0x10 300x2 0x40 }
    promql_expr_test:
      - { expr: *firing, eval_time: 13m, exp_samples: [] }
      - { expr: *firing, eval_time: 16m, exp_samples: [] }
      - { expr: *firing, eval_time: 26m, exp_samples: [] }

  - name: an outage, of reads and of writes
    interval: 1m
    input_series:
      - { series: 'leadkey_calls_total{job="leadkey", method="Get", outcome="OK"}', values: 0+1000x60 }
      - { series: 'leadkey_calls_total{job="leadkey", method="Get", outcome="BACKEND_UNAVAILABLE"}', values: 0+30x60 }
      - { series: 'leadkey_calls_total{job="leadkey", method="Get", outcome="OUTCOME_UNKNOWN"}', values: 0+30x60 }
    promql_expr_test:
      - { expr: *firing, eval_time: 4m, exp_samples: [] }
      - { expr: *firing, eval_time: 10m, exp_samples: [{ labels: '{alertname="LeadkeyBackendFailing"}', value: 1 }] }

  - name: throttling
    interval: 1m
    input_series:
      - { series: 'leadkey_calls_total{job="leadkey", method="Get", outcome="OK"}', values: 0+1000x60 }
      - { series: 'leadkey_throttled_total{job="leadkey", method="Get"}', values: 0+20x60 }
    promql_expr_test:
      - { expr: *firing, eval_time: 15m, exp_samples: [{ labels: '{alertname="LeadkeyThrottled"}', value: 1 }] }

  - name: budgets
    interval: 1m
    input_series:
      - { series: 'leadkey_calls_total{job="leadkey", method="Get", outcome="OK"}', values: 0+1000x60 }
      - { series: 'leadkey_calls_total{job="leadkey", method="Get", outcome="OVER_BUDGET"}', values: 0+200x60 }
    promql_expr_test:
      - { expr: *firing, eval_time: 20m, exp_samples: [{ labels: '{alertname="LeadkeyOverBudget"}', value: 1 }] }

  - name: bad tokens
    interval: 1m
    input_series:
      - { series: 'leadkey_calls_total{job="leadkey", method="Get", outcome="OK"}', values: 0+1000x60 }
      - { series: 'leadkey_calls_total{job="leadkey", method="Get", outcome="BAD_TOKEN"}', values: 0+500x60 }
    promql_expr_test:
      - { expr: *firing, eval_time: 15m, exp_samples: [{ labels: '{alertname="LeadkeyTokensRefused"}', value: 1 }] }

  - name: shedding by the transport
    interval: 1m
    input_series:
      - { series: 'leadkey_transport_refusals_total{job="leadkey", reason="OVERLOADED"}', values: 0+1x60 }
    promql_expr_test:
      - { expr: *firing, eval_time: 15m, exp_samples: [{ labels: '{alertname="LeadkeyOverloaded"}', value: 1 }] }

  - name: shedding by a tenant's queue
    interval: 1m
    input_series:
      - { series: 'leadkey_transport_refusals_total{job="leadkey", reason="OVERLOADED"}', values: 3x60 }
      - { series: 'leadkey_calls_total{job="leadkey", method="Get", outcome="OVERLOADED"}', values: 0+1x60 }
    promql_expr_test:
      - { expr: *firing, eval_time: 15m, exp_samples: [{ labels: '{alertname="LeadkeyOverloaded"}', value: 1 }] }

  - name: slow calls
    interval: 1m
    input_series:
      - { series: 'leadkey_call_duration_seconds_bucket{job="leadkey", method="Get", le="1"}', values: 0+980x60 }
      - { series: 'leadkey_call_duration_seconds_bucket{job="leadkey", method="Get", le="2.5"}', values: 0+1000x60 }
      - { series: 'leadkey_call_duration_seconds_bucket{job="leadkey", method="Get", le="+Inf"}', values: 0+1000x60 }
    promql_expr_test:
      - { expr: *firing, eval_time: 15m, exp_samples: [{ labels: '{alertname="LeadkeySlowCalls"}', value: 1 }] }

  - name: the first bad item, a gap in scrapes, and the second
    interval: 1m
    input_series:
      - { series: 'leadkey_calls_total{job="leadkey", method="Get", outcome="BAD_STORED_ITEM"}', values: _x5 1x24 stale _x9 1x29 2x30 }
    promql_expr_test:
      - { expr: *firing, eval_time: 5m, exp_samples: [{ labels: '{alertname="LeadkeyBadStoredItem"}', value: 1 }] }
      - { expr: *firing, eval_time: 25m, exp_samples: [] }
      - { expr: *firing, eval_time: 50m, exp_samples: [] }
      - { expr: *firing, eval_time: 72m, exp_samples: [{ labels: '{alertname="LeadkeyBadStoredItem"}', value: 1 }] }
      - { expr: *firing, eval_time: 95m, exp_samples: [] }

  - name: a process that is down
    interval: 1m
    input_series:
      - { series: 'up{job="shop/notes-leadkey"}', values: 0x60 }
    promql_expr_test:
      - { expr: *firing, eval_time: 6m, exp_samples: [{ labels: '{alertname="LeadkeyDown"}', value: 1 }] }

  - name: a bad reload
    interval: 1m
    input_series:
      - { series: 'leadkey_reload_failing{job="leadkey"}', values: 1x60 }
    promql_expr_test:
      - { expr: *firing, eval_time: 6m, exp_samples: [{ labels: '{alertname="LeadkeyReloadFailing"}', value: 1 }] }

  - name: an issuer that is down
    interval: 1m
    input_series:
      - { series: 'leadkey_jwks_failures_total{job="leadkey"}', values: 1+6x60 }
    promql_expr_test:
      - { expr: *firing, eval_time: 25m, exp_samples: [{ labels: '{alertname="LeadkeyKeysNotFetched"}', value: 1 }] }

  - name: a rollout that finishes, and one that waits while its pods are replaced
    interval: 1m
    input_series:
      - { series: 'leadkey_schema_pending{job="leadkey", instance="a", table="notes"}', values: 2x50 0x50 }
      - { series: 'leadkey_schema_pending{job="leadkey", instance="a", table="shop"}', values: 1x30 stale }
      - { series: 'leadkey_schema_pending{job="leadkey", instance="b", table="shop"}', values: _x29 1x70 }
    promql_expr_test:
      - { expr: *firing, eval_time: 55m, exp_samples: [] }
      - { expr: *firing, eval_time: 65m, exp_samples: [{ labels: '{alertname="LeadkeySchemaPending"}', value: 1 }] }

  - name: a control table that cannot be reached
    interval: 1m
    input_series:
      - { series: 'leadkey_control_failing{job="leadkey"}', values: 1x60 }
    promql_expr_test:
      - expr: *firing
        eval_time: 11m
        exp_samples: [{ labels: '{alertname="LeadkeyControlTableFailing"}', value: 1 }]

  - name: a lost link
    interval: 1m
    input_series:
      - { series: 'leadkey_fleet_link_up{job="leadkey"}', values: 0x60 }
    promql_expr_test:
      - { expr: *firing, eval_time: 6m, exp_samples: [{ labels: '{alertname="LeadkeyFleetLinkDown"}', value: 1 }] }

  - name: changes that cannot be read
    interval: 1m
    input_series:
      - { series: 'leadkey_feed_failures_total{job="leadkey", table="shop"}', values: 1+60x60 }
    promql_expr_test:
      - { expr: *firing, eval_time: 15m, exp_samples: [{ labels: '{alertname="LeadkeyFeedFailing"}', value: 1 }] }

  - name: a reader that is stuck, and then is no longer wanted
    interval: 1m
    input_series:
      - { series: 'leadkey_feed_readers{job="leadkey", table="shop"}', values: 1x15 0x40 }
      - { series: 'leadkey_feed_behind_seconds{job="leadkey", table="shop"}', values: 0+60x15 900x40 }
    promql_expr_test:
      - { expr: *firing, eval_time: 10m, exp_samples: [{ labels: '{alertname="LeadkeyFeedBehind"}', value: 1 }] }
      - { expr: *firing, eval_time: 20m, exp_samples: [] }

  - name: a full disk
    interval: 1m
    input_series:
      - { series: 'leadkey_engine_writable{job="leadkey"}', values: 0x60 }
      - { series: 'leadkey_budget_save_failures_total{job="leadkey"}', values: 1+60x60 }
    promql_expr_test:
      - { expr: *firing, eval_time: 2m, exp_samples: [{ labels: '{alertname="LeadkeyEngineNotWritable"}', value: 1 }] }
      - expr: *firing
        eval_time: 10m
        exp_samples:
          - { labels: '{alertname="LeadkeyEngineNotWritable"}', value: 1 }
          - { labels: '{alertname="LeadkeySpendNotSaved"}', value: 1 }
