"""Runs handlers.

`worker` owns the life of the process's session. `exchange` trades finished attempts for new ones,
`floor` keeps those that are executing, `execute` runs one, and `lease` keeps the session alive from
another thread.
"""
