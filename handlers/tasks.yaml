tasks:
  - id: sample-host
    type: interval
    interval: 5s
    rearm_on: dispatch        # a fixed rate, however long a sample takes
    missed_run_policy: skip   # an old slot's sample would be of the present anyway
    grace: 5s
    handler: sample_host

  - id: find-changes
    type: interval
    interval: 3s              # after each look ends
    handler: find_changes
    args: {folder: "."}
