"""Self-paced loops and the token ledger: the policy, its part of `ctx`, and a simulator."""
