"""Elects a leader, which plans grid schedules and keeps the namespace tidy.

Leadership saves work; it does not give safety. Two schedulers that both believed themselves leader
could double nothing: a plan is applied only to the very state that it was made from, and only under
the current term, and a slot is settled when a worker claims it, not when it is written. A scheduler
that is unsure, after any error, is a standby.

Recovery and retention need no leader at all, so workers take them over while there is none.
"""
