"""The only code that speaks Redis.

Every change of state is one Lua script in `lua/`, safe to send twice. `core.Store` sends them over
a `link.Link`; the other modules here turn their requests and answers into Python, one subject each.
"""
