# Each alert is silent at first, and fires at 15 minutes for the series that deserve it and no other.
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: WaylineSlowDelivery, where a slow function is no slow delivery
    interval: 1m
    input_series:
      - {series: 'agent_message_latency_ms_bucket{agent="bad",direction="inbound",le="500.0"}', values: 0+90x20}
      - {series: 'agent_message_latency_ms_bucket{agent="bad",direction="inbound",le="1000.0"}', values: 0+100x20}
      - {series: 'agent_message_latency_ms_bucket{agent="bad",direction="inbound",le="+Inf"}', values: 0+100x20}
      - {series: 'agent_message_latency_ms_bucket{agent="fine",direction="inbound",le="500.0"}', values: 0+96x20}
      - {series: 'agent_message_latency_ms_bucket{agent="fine",direction="inbound",le="1000.0"}', values: 0+100x20}
      - {series: 'agent_message_latency_ms_bucket{agent="fine",direction="inbound",le="+Inf"}', values: 0+100x20}
      - {series: 'agent_message_latency_ms_bucket{agent="fine",direction="outbound",le="500.0"}', values: 0+0x20}
      - {series: 'agent_message_latency_ms_bucket{agent="fine",direction="outbound",le="1000.0"}', values: 0+100x20}
      - {series: 'agent_message_latency_ms_bucket{agent="fine",direction="outbound",le="+Inf"}', values: 0+100x20}
    promql_expr_test:
      - {eval_time: 5m, expr: 'ALERTS{alertname="WaylineSlowDelivery",alertstate="firing"}', exp_samples: []}
      - eval_time: 15m
        expr: sum without (alertname, alertstate) (ALERTS{alertname="WaylineSlowDelivery",alertstate="firing"})
        exp_samples: [{labels: '{agent="bad",severity="warning"}', value: 1}]

  - name: WaylineManyFailures, where workers' failures add up, and waits are no failures
    interval: 1m
    input_series:
      - {series: 'agent_message_rate_total{agent="bad",status="retried",instance="1"}', values: 0+360x20}
      - {series: 'agent_message_rate_total{agent="bad",status="failed",instance="2"}', values: 0+360x20}
      - {series: 'agent_message_rate_total{agent="fine",status="failed"}', values: 0+540x20}
      - {series: 'agent_message_rate_total{agent="fine",status="postponed"}', values: 0+6000x20}
    promql_expr_test:
      - {eval_time: 2m, expr: 'ALERTS{alertname="WaylineManyFailures",alertstate="firing"}', exp_samples: []}
      - eval_time: 15m
        expr: sum without (alertname, alertstate) (ALERTS{alertname="WaylineManyFailures",alertstate="firing"})
        exp_samples: [{labels: '{agent="bad",severity="critical"}', value: 1}]

  - name: WaylineHighLag, where partitions add up, and two APIs do not
    interval: 1m
    input_series:
      - {series: 'agent_consumer_lag{agent="bad",topic="b",partition="0"}', values: 6000x20}
      - {series: 'agent_consumer_lag{agent="bad",topic="b",partition="1"}', values: 6000x20}
      - {series: 'agent_consumer_lag{agent="fine",topic="f",partition="0",instance="1"}', values: 6000x20}
      - {series: 'agent_consumer_lag{agent="fine",topic="f",partition="0",instance="2"}', values: 6000x20}
    promql_expr_test:
      - {eval_time: 4m, expr: 'ALERTS{alertname="WaylineHighLag",alertstate="firing"}', exp_samples: []}
      - eval_time: 15m
        expr: sum without (alertname, alertstate) (ALERTS{alertname="WaylineHighLag",alertstate="firing"})
        exp_samples: [{labels: '{agent="bad",severity="warning"}', value: 1}]

  - name: WaylineNoWorker, where an agent with nothing to do needs no worker
    interval: 1m
    input_series:
      - {series: 'wayline_steps_queued{agent="bad"}', values: 1x20}
      - {series: 'wayline_workers{agent="bad"}', values: 0x20}
      - {series: 'wayline_steps_queued{agent="idle"}', values: 0x20}
      - {series: 'wayline_workers{agent="idle"}', values: 0x20}
      - {series: 'wayline_steps_queued{agent="busy"}', values: 9x20}
      - {series: 'wayline_workers{agent="busy"}', values: 1x20}
    promql_expr_test:
      - {eval_time: 1m, expr: 'ALERTS{alertname="WaylineNoWorker",alertstate="firing"}', exp_samples: []}
      - eval_time: 15m
        expr: sum without (alertname, alertstate) (ALERTS{alertname="WaylineNoWorker",alertstate="firing"})
        exp_samples: [{labels: '{agent="bad",severity="critical"}', value: 1}]

  - name: WaylineQueueStuck
    interval: 1m
    input_series:
      - {series: 'wayline_queue_age_seconds{agent="bad"}', values: 901+60x20}
      - {series: 'wayline_queue_age_seconds{agent="fine",instance="1"}', values: 600x20}
      - {series: 'wayline_queue_age_seconds{agent="fine",instance="2"}', values: 600x20}
    promql_expr_test:
      - {eval_time: 4m, expr: 'ALERTS{alertname="WaylineQueueStuck",alertstate="firing"}', exp_samples: []}
      - eval_time: 15m
        expr: sum without (alertname, alertstate) (ALERTS{alertname="WaylineQueueStuck",alertstate="firing"})
        exp_samples: [{labels: '{agent="bad",severity="warning"}', value: 1}]

  - name: WaylineLogBehind
    interval: 1m
    input_series:
      - {series: 'wayline_outbox_age_seconds', values: 0 40 0 0 0 0 0 0 40+60x12}
    promql_expr_test:
      - {eval_time: 7m, expr: 'ALERTS{alertname="WaylineLogBehind",alertstate="firing"}', exp_samples: []}
      - eval_time: 15m
        expr: sum without (alertname, alertstate) (ALERTS{alertname="WaylineLogBehind",alertstate="firing"})
        exp_samples: [{labels: '{severity="critical"}', value: 1}]

  - name: WaylineRescues, where one burst after a worker's death is normal
    interval: 1m
    input_series:
      - {series: 'wayline_rescues_total{agent="bad"}', values: 0+1x20}
      - {series: 'wayline_rescues_total{agent="fine"}', values: 0 0 500x18}
    promql_expr_test:
      - {eval_time: 10m, expr: 'ALERTS{alertname="WaylineRescues",alertstate="firing"}', exp_samples: []}
      - eval_time: 15m
        expr: sum without (alertname, alertstate) (ALERTS{alertname="WaylineRescues",alertstate="firing"})
        exp_samples: [{labels: '{agent="bad",severity="warning"}', value: 1}]

  - name: WaylineDeadLetters
    interval: 1m
    input_series:
      - {series: 'wayline_tasks_total{status="failed"}', values: 3x9 4x10}
      - {series: 'wayline_tasks_total{status="completed"}', values: 0+9x20}
    promql_expr_test:
      - {eval_time: 9m, expr: 'ALERTS{alertname="WaylineDeadLetters",alertstate="firing"}', exp_samples: []}
      - eval_time: 15m
        expr: sum without (alertname, alertstate) (ALERTS{alertname="WaylineDeadLetters",alertstate="firing"})
        exp_samples: [{labels: '{severity="warning"}', value: 1}]

  - name: WaylineCriticalError, where a restart is no error
    interval: 1m
    input_series:
      - {series: 'wayline_critical_errors_total{agent="bad"}', values: 0x9 1x10}
      - {series: 'wayline_critical_errors_total{agent="fine"}', values: 4x9 0x10}
    promql_expr_test:
      - {eval_time: 9m, expr: 'ALERTS{alertname="WaylineCriticalError",alertstate="firing"}', exp_samples: []}
      - eval_time: 15m
        expr: sum without (alertname, alertstate) (ALERTS{alertname="WaylineCriticalError",alertstate="firing"})
        exp_samples: [{labels: '{agent="bad",severity="critical"}', value: 1}]

  - name: WaylineBreakerOpen
    interval: 1m
    input_series:
      - {series: 'wayline_breaker{agent="bad",state="open",instance="1"}', values: 1x20}
      - {series: 'wayline_breaker{agent="bad",state="open",instance="2"}', values: 1x20}
      - {series: 'wayline_breaker{agent="fine",state="open"}', values: 1 1 1 0x17}
    promql_expr_test:
      - {eval_time: 4m, expr: 'ALERTS{alertname="WaylineBreakerOpen",alertstate="firing"}', exp_samples: []}
      - eval_time: 15m
        expr: sum without (alertname, alertstate) (ALERTS{alertname="WaylineBreakerOpen",alertstate="firing"})
        exp_samples: [{labels: '{agent="bad",state="open",severity="critical"}', value: 1}]

  - name: WaylineDeadlocks
    interval: 1m
    input_series:
      - {series: 'wayline_deadlocks_total{agent="bad"}', values: 0+1x20}
      - {series: 'wayline_deadlocks_total{agent="fine"}', values: 0x9 1x10}
    promql_expr_test:
      - {eval_time: 3m, expr: 'ALERTS{alertname="WaylineDeadlocks",alertstate="firing"}', exp_samples: []}
      - eval_time: 15m
        expr: sum without (alertname, alertstate) (ALERTS{alertname="WaylineDeadlocks",alertstate="firing"})
        exp_samples: [{labels: '{agent="bad",severity="warning"}', value: 1}]

  - name: WaylineHighSpend
    interval: 1m
    input_series:
      - {series: 'wayline_cost_total{agent="a"}', values: 0+5x20}
      - {series: 'wayline_cost_total{agent="b"}', values: 0+5x20}
    promql_expr_test:
      - {eval_time: 8m, expr: 'ALERTS{alertname="WaylineHighSpend",alertstate="firing"}', exp_samples: []}
      - eval_time: 15m
        expr: sum without (alertname, alertstate) (ALERTS{alertname="WaylineHighSpend",alertstate="firing"})
        exp_samples: [{labels: '{severity="warning"}', value: 1}]

  - name: WaylineStoreDown
    interval: 1m
    input_series:
      - {series: 'wayline_store_up{store="kafka"}', values: 1x9 0x10}
      - {series: 'wayline_store_up{store="postgres"}', values: 1x20}
    promql_expr_test:
      - {eval_time: 10m, expr: 'ALERTS{alertname="WaylineStoreDown",alertstate="firing"}', exp_samples: []}
      - eval_time: 15m
        expr: sum without (alertname, alertstate) (ALERTS{alertname="WaylineStoreDown",alertstate="firing"})
        exp_samples: [{labels: '{store="kafka",severity="critical"}', value: 1}]

  - name: WaylineNoApi
    interval: 1m
    input_series:
      - {series: 'wayline_store_up{store="kafka"}', values: 1x9 stale}
    promql_expr_test:
      - {eval_time: 11m, expr: 'ALERTS{alertname="WaylineNoApi",alertstate="firing"}', exp_samples: []}
      - eval_time: 15m
        expr: sum without (alertname, alertstate) (ALERTS{alertname="WaylineNoApi",alertstate="firing"})
        exp_samples: [{labels: '{severity="critical"}', value: 1}]
