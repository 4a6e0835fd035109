"""The blackboard without I/O: artifacts, filters, batches, joins and views."""
