# promtool test rules deploy/prometheus/alerts.test.yml
rule_files: [alerts.yml]
evaluation_interval: 30s

tests:
  - name: DispatcherNoLeader, firing when web reports no leader
    interval: 1m
    input_series:
      - series: dispatcher_leader_present{dispatcher_namespace="shop"}
        values: 1 1 0x10
    alert_rule_test:
      - alertname: DispatcherNoLeader
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: critical, dispatcher_namespace: shop}
            exp_annotations:
              summary: No scheduler leads, or nothing is left to say that one does.
              runbook: docs/runbook.md#dispatchernoleader

  - name: DispatcherNoLeader, firing when the leader died and was the only source
    interval: 1m
    input_series:
      - series: dispatcher_leader_present{dispatcher_namespace="shop"}
        values: 1 1 stale
    alert_rule_test:
      - alertname: DispatcherNoLeader
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: critical, dispatcher_namespace: shop}
            exp_annotations:
              summary: No scheduler leads, or nothing is left to say that one does.
              runbook: docs/runbook.md#dispatchernoleader

  - name: DispatcherNoLeader, firing when nothing was ever scraped
    interval: 1m
    input_series:
      - series: dispatcher_redis_up{dispatcher_namespace="shop"}
        values: 0x10
    alert_rule_test:
      - alertname: DispatcherNoLeader
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: No scheduler leads, or nothing is left to say that one does.
              runbook: docs/runbook.md#dispatchernoleader

  - name: DispatcherNoLeader, quiet when a quick takeover
    interval: 1m
    input_series:
      - series: dispatcher_leader_present{dispatcher_namespace="shop"}
        values: 1 1 1 1 0 1 1
    alert_rule_test:
      - alertname: DispatcherNoLeader
        eval_time: 4m30s
        exp_alerts: []

  - name: DispatcherNoLeader, quiet when the series moves from web to the leader
    interval: 1m
    input_series:
      - series: dispatcher_leader_present{dispatcher_namespace="shop",job="web"}
        values: 1 1 stale
      - series: dispatcher_leader_present{dispatcher_namespace="shop",job="scheduler"}
        values: _ _ 1x10
    alert_rule_test:
      - alertname: DispatcherNoLeader
        eval_time: 8m
        exp_alerts: []

  - name: DispatcherRedisUnreachable, firing when Redis is away
    interval: 1m
    input_series:
      - series: dispatcher_redis_up{dispatcher_namespace="shop"}
        values: 1 0x10
    alert_rule_test:
      - alertname: DispatcherRedisUnreachable
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: critical, dispatcher_namespace: shop}
            exp_annotations:
              summary: The namespace cannot be read from Redis.
              runbook: docs/runbook.md#dispatcherredisunreachable

  - name: DispatcherRedisUnreachable, quiet when one of two web replicas is cut off
    interval: 1m
    input_series:
      - series: dispatcher_redis_up{dispatcher_namespace="shop",instance="a"}
        values: 0x10
      - series: dispatcher_redis_up{dispatcher_namespace="shop",instance="b"}
        values: 1x10
    alert_rule_test:
      - alertname: DispatcherRedisUnreachable
        eval_time: 5m
        exp_alerts: []

  - name: DispatcherScheduleOverdue, firing when a slot never starts
    interval: 1m
    input_series:
      - series: dispatcher_schedule_overdue_seconds{dispatcher_namespace="shop",schedule="nightly"}
        values: 0+60x10
    alert_rule_test:
      - alertname: DispatcherScheduleOverdue
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: critical, dispatcher_namespace: shop, schedule: nightly}
            exp_annotations:
              summary: Schedule nightly is over five minutes late.
              runbook: docs/runbook.md#dispatcherscheduleoverdue

  - name: DispatcherScheduleOverdue, quiet when a slot starts two minutes late
    interval: 1m
    input_series:
      - series: dispatcher_schedule_overdue_seconds{dispatcher_namespace="shop",schedule="nightly"}
        values: 0 60 120 0x10
    alert_rule_test:
      - alertname: DispatcherScheduleOverdue
        eval_time: 8m
        exp_alerts: []

  - name: DispatcherScheduleBroken, firing when one is broken
    interval: 1m
    input_series:
      - series: dispatcher_schedules_broken{dispatcher_namespace="shop"}
        values: 0 1x10
    alert_rule_test:
      - alertname: DispatcherScheduleBroken
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: warning, dispatcher_namespace: shop}
            exp_annotations:
              summary: A schedule cannot be planned.
              runbook: docs/runbook.md#dispatcherschedulebroken

  - name: DispatcherScheduleBroken, quiet when it was mended
    interval: 1m
    input_series:
      - series: dispatcher_schedules_broken{dispatcher_namespace="shop"}
        values: 1 1 1 0x10
    alert_rule_test:
      - alertname: DispatcherScheduleBroken
        eval_time: 5m
        exp_alerts: []

  - name: DispatcherBacklogGrowing, firing when old and growing
    interval: 1m
    input_series:
      - series: dispatcher_queue_oldest_age_seconds{dispatcher_namespace="shop",queue="default",task="resize"}
        values: 0+50x30
      - series: dispatcher_queue_due_runs{dispatcher_namespace="shop",queue="default",task="resize"}
        values: 0+100x30
    alert_rule_test:
      - alertname: DispatcherBacklogGrowing
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, dispatcher_namespace: shop, queue: default, task: resize}
            exp_annotations:
              summary: Runs of resize arrive faster than they are done.
              runbook: docs/runbook.md#dispatcherbackloggrowing

  - name: DispatcherBacklogGrowing, quiet when a large batch is draining
    interval: 1m
    input_series:
      - series: dispatcher_queue_oldest_age_seconds{dispatcher_namespace="shop",queue="default",task="resize"}
        values: 0+60x30
      - series: dispatcher_queue_due_runs{dispatcher_namespace="shop",queue="default",task="resize"}
        values: 9000-100x30
    alert_rule_test:
      - alertname: DispatcherBacklogGrowing
        eval_time: 15m
        exp_alerts: []

  - name: DispatcherBacklogGrowing, quiet when growing but fresh
    interval: 1m
    input_series:
      - series: dispatcher_queue_oldest_age_seconds{dispatcher_namespace="shop",queue="default",task="resize"}
        values: 5x30
      - series: dispatcher_queue_due_runs{dispatcher_namespace="shop",queue="default",task="resize"}
        values: 0+100x30
    alert_rule_test:
      - alertname: DispatcherBacklogGrowing
        eval_time: 15m
        exp_alerts: []

  - name: DispatcherRunsFailing, firing when a nightly task's only run fails
    interval: 1m
    input_series:
      - series: dispatcher_run_attempts_total{dispatcher_namespace="shop",task="resize",outcome="failed"}
        values: 0 0 1x10
      - series: dispatcher_run_attempts_total{dispatcher_namespace="shop",task="resize",outcome="succeeded"}
        values: 7x12
    alert_rule_test:
      - alertname: DispatcherRunsFailing
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: warning, dispatcher_namespace: shop, task: resize}
            exp_annotations:
              summary: Over 5% of the runs of resize fail for good.
              runbook: docs/runbook.md#dispatcherrunsfailing

  - name: DispatcherRunsFailing, quiet when one in a hundred fails, and retries do not count
    interval: 1m
    input_series:
      - series: dispatcher_run_attempts_total{dispatcher_namespace="shop",task="resize",outcome="failed"}
        values: 0+1x10
      - series: dispatcher_run_attempts_total{dispatcher_namespace="shop",task="resize",outcome="retry"}
        values: 0+50x10
      - series: dispatcher_run_attempts_total{dispatcher_namespace="shop",task="resize",outcome="succeeded"}
        values: 0+99x10
    alert_rule_test:
      - alertname: DispatcherRunsFailing
        eval_time: 8m
        exp_alerts: []

  - name: DispatcherRunLost, firing when a run is lost
    interval: 1m
    input_series:
      - series: dispatcher_runs_ended_total{dispatcher_namespace="shop",status="lost"}
        values: 0 0 1x10
    alert_rule_test:
      - alertname: DispatcherRunLost
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: critical, dispatcher_namespace: shop}
            exp_annotations:
              summary: An at-most-once run lost its worker. It may or may not have executed.
              runbook: docs/runbook.md#dispatcherrunlost

  - name: DispatcherRunLost, firing when a run is lost as the leader changes
    interval: 1m
    input_series:
      - series: dispatcher_runs_ended_total{dispatcher_namespace="shop",status="lost",instance="a"}
        values: 0 0 stale
      - series: dispatcher_runs_ended_total{dispatcher_namespace="shop",status="lost",instance="b"}
        values: _ _ 1x10
    alert_rule_test:
      - alertname: DispatcherRunLost
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: critical, dispatcher_namespace: shop}
            exp_annotations:
              summary: An at-most-once run lost its worker. It may or may not have executed.
              runbook: docs/runbook.md#dispatcherrunlost

  - name: DispatcherRunLost, quiet when the loss is old
    interval: 1m
    input_series:
      - series: dispatcher_runs_ended_total{dispatcher_namespace="shop",status="lost"}
        values: 0 1x60
    alert_rule_test:
      - alertname: DispatcherRunLost
        eval_time: 45m
        exp_alerts: []

  - name: DispatcherRunLost, quiet when the counter is reset
    interval: 1m
    input_series:
      - series: dispatcher_runs_ended_total{dispatcher_namespace="shop",status="lost"}
        values: 3 3 0x10
    alert_rule_test:
      - alertname: DispatcherRunLost
        eval_time: 5m
        exp_alerts: []

  - name: DispatcherTaskWithoutWorker, firing when nobody knows the task
    interval: 1m
    input_series:
      - series: dispatcher_queue_unserved_runs{dispatcher_namespace="shop",queue="default",task="resize"}
        values: 1x10
    alert_rule_test:
      - alertname: DispatcherTaskWithoutWorker
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: critical, dispatcher_namespace: shop, queue: default, task: resize}
            exp_annotations:
              summary: No worker can take resize in queue default.
              runbook: docs/runbook.md#dispatchertaskwithoutworker

  - name: DispatcherTaskWithoutWorker, quiet when workers restart
    interval: 1m
    input_series:
      - series: dispatcher_queue_unserved_runs{dispatcher_namespace="shop",queue="default",task="resize"}
        values: 0 0 0 0 0 9 9 9 0 0
    alert_rule_test:
      - alertname: DispatcherTaskWithoutWorker
        eval_time: 7m
        exp_alerts: []

  - name: DispatcherCostlyWakes, firing when it wakes every five minutes
    interval: 1m
    input_series:
      - series: dispatcher_wakes_total{dispatcher_namespace="shop",schedule="shepherd",zone="costly"}
        values: 0+0.2x60
    alert_rule_test:
      - alertname: DispatcherCostlyWakes
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning, dispatcher_namespace: shop, schedule: shepherd}
            exp_annotations:
              summary: shepherd keeps waking just as its prompt cache expires.
              runbook: docs/runbook.md#dispatchercostlywakes

  - name: DispatcherCostlyWakes, quiet when it polls warm, and was costly once
    interval: 1m
    input_series:
      - series: dispatcher_wakes_total{dispatcher_namespace="shop",schedule="shepherd",zone="costly"}
        values: 0x10 1x50
      - series: dispatcher_wakes_total{dispatcher_namespace="shop",schedule="shepherd",zone="warm"}
        values: 0+1x60
    alert_rule_test:
      - alertname: DispatcherCostlyWakes
        eval_time: 40m
        exp_alerts: []

  - name: DispatcherBudgetSpent, firing while it is spent on and off, and quiet afterwards
    interval: 1m
    input_series:
      - series: dispatcher_budget_spent{dispatcher_namespace="shop",budget="schedule:shepherd"}
        values: 0 1 0 0 1 0x10
    alert_rule_test:
      - alertname: DispatcherBudgetSpent
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: warning, dispatcher_namespace: shop, budget: "schedule:shepherd"}
            exp_annotations:
              summary: The budget of schedule:shepherd is spent, so its runs wait.
              runbook: docs/runbook.md#dispatcherbudgetspent
      - {alertname: DispatcherBudgetSpent, eval_time: 12m, exp_alerts: []}

  - name: Each verdict has its alert, and both end when the check is ok
    interval: 1m
    input_series:
      - series: dispatcher_health{dispatcher_namespace="shop", check="memory"}
        values: 1x9 2x9 0x9
    alert_rule_test:
      - alertname: DispatcherHealthWarning
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: info, dispatcher_namespace: shop, check: memory}
            exp_annotations:
              summary: "`dispatcher doctor` has a warning: memory."
              runbook: docs/runbook.md#dispatcherhealthwarning
      - alertname: DispatcherHealthProblem
        eval_time: 18m
        exp_alerts:
          - exp_labels: {severity: warning, dispatcher_namespace: shop, check: memory}
            exp_annotations:
              summary: "`dispatcher doctor` finds a problem: memory."
              runbook: docs/runbook.md#dispatcherhealthproblem
      - {alertname: DispatcherHealthWarning, eval_time: 25m, exp_alerts: []}
      - {alertname: DispatcherHealthProblem, eval_time: 25m, exp_alerts: []}
