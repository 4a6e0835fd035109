# `dispatcher check app:app` validates this file and shows each schedule's next slots.
tasks:
  - id: greet-often
    type: interval
    interval: 10s
    handler: greet
    args: {name: world}

  - id: greet-on-weekdays
    type: cron
    cron: "0 9 * * MON-FRI"
    timezone: UTC
    handler: greet
    args: {name: team}
