# Every API reports the same gauges, so rules take their `max`. Counters belong to one process each, and are summed.
# Test with: promtool test rules alerts.test.yml
groups:
  - name: wayline
    rules:
      - alert: WaylineSlowDelivery
        expr: >-
          histogram_quantile(0.95, sum by (agent, le) (rate(agent_message_latency_ms_bucket{direction="inbound"}[5m]))) > 500
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Over 5% of the steps of {{ $labels.agent }} wait more than 500 ms to start."
          runbook: docs/troubleshooting.md#steps-are-slow-to-start

      - alert: WaylineManyFailures
        expr: sum by (agent) (rate(agent_message_rate_total{status=~"retried|failed"}[2m])) > 10
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.agent }} fails more than 10 times a second."
          runbook: docs/troubleshooting.md#tasks-fail

      - alert: WaylineHighLag
        expr: sum by (agent) (max by (agent, topic, partition) (agent_consumer_lag)) > 10000
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Over 10,000 triggers wait in the inbox of {{ $labels.agent }}."
          runbook: docs/troubleshooting.md#steps-are-slow-to-start

      - alert: WaylineNoWorker
        expr: max by (agent) (wayline_steps_queued) > 0 and max by (agent) (wayline_workers) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Steps wait for {{ $labels.agent }}, which has no live worker."
          runbook: docs/troubleshooting.md#a-task-does-not-move

      - alert: WaylineQueueStuck
        expr: max by (agent) (wayline_queue_age_seconds) > 900
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "A step of {{ $labels.agent }} has been queued for over 15 minutes."
          runbook: docs/troubleshooting.md#a-task-does-not-move

      - alert: WaylineLogBehind
        expr: max(wayline_outbox_age_seconds) > 30
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Events are not reaching the log, so Postgres holds their only copy."
          runbook: docs/troubleshooting.md#the-log-is-behind

      - alert: WaylineRescues
        expr: sum by (agent) (rate(wayline_rescues_total[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Steps of {{ $labels.agent }} keep being taken from Postgres, as Kafka does not deliver them."
          runbook: docs/troubleshooting.md#steps-are-rescued

      - alert: WaylineDeadLetters
        expr: sum(increase(wayline_tasks_total{status="failed"}[10m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "Tasks have failed, and wait to be retried."
          runbook: docs/troubleshooting.md#tasks-fail

      - alert: WaylineCriticalError
        expr: sum by (agent) (increase(wayline_critical_errors_total[10m])) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.agent }} met an error that needs a person, such as a refused credential."
          runbook: docs/troubleshooting.md#tasks-fail

      - alert: WaylineBreakerOpen
        expr: max by (agent, state) (wayline_breaker) == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The circuit breaker of {{ $labels.agent }} is {{ $labels.state }}."
          runbook: docs/troubleshooting.md#a-task-does-not-move

      - alert: WaylineDeadlocks
        expr: sum by (agent) (increase(wayline_deadlocks_total[10m])) > 5
        labels: {severity: warning}
        annotations:
          summary: "Steps of {{ $labels.agent }} keep deadlocking."
          runbook: docs/troubleshooting.md#steps-run-more-than-once

      - alert: WaylineHighSpend
        # In the unit that agents give to ctx.spend. Set it to your own budget.
        expr: sum(increase(wayline_cost_total[1h])) > 100
        labels: {severity: warning}
        annotations:
          summary: "Agents have spent more than 100 in the last hour."
          runbook: docs/troubleshooting.md#spend-is-too-high

      - alert: WaylineStoreDown
        expr: min by (store) (wayline_store_up) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "An API gets no answer from {{ $labels.store }}."
          runbook: docs/troubleshooting.md#the-api-answers-with-an-error

      - alert: WaylineNoApi
        expr: absent(wayline_store_up)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "No API is being scraped, so most other alerts cannot fire."
          runbook: docs/troubleshooting.md#metrics-or-traces-are-missing
