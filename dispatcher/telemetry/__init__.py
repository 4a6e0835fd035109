"""Prometheus metrics and OpenTelemetry traces. Both attach through hooks, and only when asked."""
