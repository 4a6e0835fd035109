"""Badly behaved handlers on each executor, and rolling deploys, beside runs that must not notice.

Nothing else is broken meanwhile, so the check is strict: a healthy run starts once, and succeeds.
"""
