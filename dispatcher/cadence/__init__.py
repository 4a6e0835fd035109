"""Self-paced loops: the policy, its part of `ctx`, and a simulator."""
