"""The blackboard and its agents.

`rules/` is pure, `store/` and `lua/` speak to Redis, and the modules here join them to an app.
"""
