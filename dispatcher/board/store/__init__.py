"""The blackboard in Redis: the calls of the scripts in `../lua/`."""
