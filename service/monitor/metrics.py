"""Prometheus metrics, read from the same ledgers as the rates."""

from collections.abc import Iterator

from prometheus_client import CollectorRegistry, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from ..engine import Engine

_TOTALS = {"seen": "Events judged.", "kept": "Events kept by any path.", "errors": "Events sent to the error stream."}
_PER_PATH = {
    "passed": "Events that passed a path's condition, before its prescale.",
    "kept": "Events that a path kept.",
    "pure": "Events that only this path kept.",
    "unknown": "Events that a path could not decide.",
    "suppressed": "Events that a path's cooldown held back.",
    "evicted": "Entities that a full cooldown forgot early.",
    "would_keep": "Events that a shadow path would have kept.",
    "would_add": "Events that a shadow path would have kept, and no other path did.",
}


class _Counts(Collector):
    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    def collect(self) -> Iterator[Metric]:
        reports = {name: station.ledger.counts.report() for name, station in self._engine.stations.items()}
        for count, meaning in _TOTALS.items():
            family = CounterMetricFamily(f"eventsieve_events_{count}", meaning, labels=["trigger"])
            for trigger, report in reports.items():
                family.add_metric([trigger], report[count])
            yield family
        for count, meaning in _PER_PATH.items():
            family = CounterMetricFamily(f"eventsieve_path_{count}", meaning, labels=["trigger", "path"])
            for trigger, report in reports.items():
                for path, counts in report["paths"].items():
                    if count in counts:
                        family.add_metric([trigger, path], counts[count])
            yield family
        yield GaugeMetricFamily(
            "eventsieve_store_up", "Whether the last commit succeeded.", not self._engine.journal.fault
        )


def registry_of(engine: Engine) -> CollectorRegistry:
    registry = CollectorRegistry()
    registry.register(_Counts(engine))
    ProcessCollector(registry=registry)
    return registry
