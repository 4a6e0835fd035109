# Each alert has an entry in docs/runbook.md, and cases in alerts.test.yml.
# Series of the whole fleet are taken with max(), since each replica of `web` serves them.
groups:
  - name: dispatcher
    rules:
      # Without `web`, nothing serves this series while nobody leads, so its absence counts too.
      - alert: DispatcherNoLeader
        expr: |
          (
            max by (dispatcher_namespace) (last_over_time(dispatcher_leader_present[1h]))
            unless max by (dispatcher_namespace) (dispatcher_leader_present) == 1
          )
          or absent_over_time(dispatcher_leader_present[1h])
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "No scheduler leads, or nothing is left to say that one does."
          runbook: docs/runbook.md#dispatchernoleader

      - alert: DispatcherRedisUnreachable
        expr: |
          max by (dispatcher_namespace) (dispatcher_redis_up) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The namespace cannot be read from Redis."
          runbook: docs/runbook.md#dispatcherredisunreachable

      - alert: DispatcherScheduleOverdue
        expr: |
          max by (dispatcher_namespace, schedule) (dispatcher_schedule_overdue_seconds) > 300
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Schedule {{ $labels.schedule }} is over five minutes late."
          runbook: docs/runbook.md#dispatcherscheduleoverdue

      - alert: DispatcherScheduleBroken
        expr: |
          max by (dispatcher_namespace) (dispatcher_schedules_broken) > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "A schedule cannot be planned."
          runbook: docs/runbook.md#dispatcherschedulebroken

      - alert: DispatcherBacklogGrowing
        expr: |
          max by (dispatcher_namespace, queue, task) (dispatcher_queue_oldest_age_seconds) > 300
          and max by (dispatcher_namespace, queue, task) (deriv(dispatcher_queue_due_runs[10m])) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Runs of {{ $labels.task }} arrive faster than they are done."
          runbook: docs/runbook.md#dispatcherbackloggrowing

      - alert: DispatcherRunsFailing
        expr: |
          sum by (dispatcher_namespace, task) (
            increase(dispatcher_run_attempts_total{outcome="failed"}[15m])
          )
          / sum by (dispatcher_namespace, task) (
            increase(dispatcher_run_attempts_total{outcome=~"failed|succeeded"}[15m])
          ) > 0.05
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "Over 5% of the runs of {{ $labels.task }} fail for good."
          runbook: docs/runbook.md#dispatcherrunsfailing

      # Not increase(), which would miss a loss in the very crash that moves the series to a new
      # leader.
      - alert: DispatcherRunLost
        expr: |
          max by (dispatcher_namespace) (dispatcher_runs_ended_total{status="lost"})
          > min by (dispatcher_namespace) (min_over_time(dispatcher_runs_ended_total{status="lost"}[30m]))
        labels: {severity: critical}
        annotations:
          summary: "An at-most-once run lost its worker. It may or may not have executed."
          runbook: docs/runbook.md#dispatcherrunlost

      - alert: DispatcherTaskWithoutWorker
        expr: |
          max by (dispatcher_namespace, queue, task) (dispatcher_queue_unserved_runs) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "No worker can take {{ $labels.task }} in queue {{ $labels.queue }}."
          runbook: docs/runbook.md#dispatchertaskwithoutworker

      - alert: DispatcherCostlyWakes
        expr: |
          sum by (dispatcher_namespace, schedule) (
            increase(dispatcher_wakes_total{zone="costly"}[1h])
          ) > 3
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.schedule }} keeps waking just as its prompt cache expires."
          runbook: docs/runbook.md#dispatchercostlywakes

      # Over a stretch, since a budget that is used as fast as it frees up is spent only on and off.
      - alert: DispatcherBudgetSpent
        expr: |
          max by (dispatcher_namespace, budget) (max_over_time(dispatcher_budget_spent[5m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "The budget of {{ $labels.budget }} is spent, so its runs wait."
          runbook: docs/runbook.md#dispatcherbudgetspent

      # Whatever `doctor`, `status` and the overview report, these two report too.
      - alert: DispatcherHealthProblem
        expr: |
          max by (dispatcher_namespace, check) (dispatcher_health) == 2
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "`dispatcher doctor` finds a problem: {{ $labels.check }}."
          runbook: docs/runbook.md#dispatcherhealthproblem

      - alert: DispatcherHealthWarning
        expr: |
          max by (dispatcher_namespace, check) (dispatcher_health) == 1
        for: 5m
        labels: {severity: info}
        annotations:
          summary: "`dispatcher doctor` has a warning: {{ $labels.check }}."
          runbook: docs/runbook.md#dispatcherhealthwarning
