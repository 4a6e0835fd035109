"""Tests the guarantees the way Jepsen would. `make chaos` runs it; docs/guarantees.md explains it.

`fleet` runs real processes with the `workload` and the `producer`, while `faults` breaks things.
They and the `observer` write a `history` outside Redis. The `checker` compares it with what Redis
holds at the end, and `liveness` looks in it for work that waited without cause.
`mutants` are broken copies of the product, which show that the checker can fail.
"""
