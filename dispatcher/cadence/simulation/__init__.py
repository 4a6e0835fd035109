"""Plays a pace against a world, and adds up what its wakes cost.

Every wake sends the same prompt once, and the unit of cost is that prompt uncached: a "context".
A wake sooner than the cache lifetime after the last reads it from the cache; any other writes it.
The cache starts cold, runs take no time, and times are in seconds.
"""
