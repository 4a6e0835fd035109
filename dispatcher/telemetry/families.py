"""Builds metric families that share a prefix and the namespace's label."""

import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.metrics_core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    Metric,
)
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString

# Not plain `namespace`, which Prometheus sets on every target that it finds in Kubernetes.
NAMESPACE_LABEL = "dispatcher_namespace"
PREFIX = "dispatcher_"

Values = float | Mapping[Any, float]
"""One value, or one for each tuple of label values."""


class Families(Collector):
    def __init__(self, namespace: str) -> None:
        self.namespace = namespace
        self._families: list[Metric] = []

    def gauge(self, name: str, help: str, values: Values, labels: Sequence[str] = ()) -> None:
        self._fill(
            GaugeMetricFamily(PREFIX + name, help, labels=[NAMESPACE_LABEL, *labels]), values
        )

    def counter(self, name: str, help: str, values: Values, labels: Sequence[str] = ()) -> None:
        family = CounterMetricFamily(PREFIX + name, help, labels=[NAMESPACE_LABEL, *labels])
        self._fill(family, values)

    def histogram(
        self,
        name: str,
        help: str,
        bounds: Sequence[float],
        values: Mapping[tuple[str, ...], tuple[Sequence[int], float]],
        labels: Sequence[str],
    ) -> None:
        """Each value is a count for every bound and one for beyond the last, and then the sum."""
        family = HistogramMetricFamily(PREFIX + name, help, labels=[NAMESPACE_LABEL, *labels])
        edges = [floatToGoString(bound) for bound in (*bounds, math.inf)]  # type: ignore[no-untyped-call]
        for series, (counts, total) in values.items():
            buckets = list(zip(edges, itertools.accumulate(counts), strict=True))
            family.add_metric([self.namespace, *series], buckets, total)
        self._families.append(family)

    def extend(self, families: Iterable[Metric]) -> None:
        self._families += families

    def collect(self) -> list[Metric]:
        return self._families

    def render(self) -> bytes:
        registry = CollectorRegistry()
        registry.register(self)
        return generate_latest(registry)

    def _fill(self, family: GaugeMetricFamily | CounterMetricFamily, values: Values) -> None:
        for labels, value in (values if isinstance(values, Mapping) else {(): values}).items():
            family.add_metric([self.namespace, *labels], value)
        self._families.append(family)
