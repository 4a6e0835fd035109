"""Runs handlers.

`worker` owns the life of the process's session. `exchange` trades finished attempts for new ones,
`attempts` keeps those that are executing, `execute` runs one, `outcomes` says how it ended, and
`lease` keeps the session alive from another thread.
"""
