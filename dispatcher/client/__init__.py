"""What a program can do with runs and schedules, with or without the handlers' code."""
