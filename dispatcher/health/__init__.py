"""The one judgement of health. `doctor`, `status`, the overview and the alerts all report it."""
