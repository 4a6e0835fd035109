"""Tests the guarantees the way Jepsen would. `make chaos` runs it; docs/guarantees.md explains it.

`fleet` runs real processes with the `workload` and the `producer`, while `faults` breaks things.
They write a `history` outside Redis, which the `checker` compares with what Redis holds at the end.
`mutants` are broken copies of the product, which show that the checker can fail.
"""
