raise SystemExit("A run has started a program.")
