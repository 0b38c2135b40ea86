"""Prometheus metrics, from the same counts as the rates. Labels come only from the active menus."""

import heapq
from collections.abc import Iterable, Iterator
from typing import Any

from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from ..engine import Engine
from . import rates
from .snapshot import Snapshot

#: Of a trigger's pairs of paths, a path's steps, and a model's features, only so many get a series.
MOST = 32

_COUNTERS = {
    "refusals": "Requests that were refused, by HTTP status.",
    "kafka_dead_letters": "Messages that workers could not judge, and set aside.",
    "kafka_lost_messages": "Offsets of the workers' output that the broker deleted before they were stored.",
    "kafka_misplaced_events": "Kept events whose once_per key belongs in another partition.",
    "events_seen": "Events judged.",
    "events_kept": "Events kept by any path.",
    "events_errors": "Events sent to the error stream.",
    "bytes_seen": "Bytes of the bodies that events came in.",
    "bytes_kept": "Bytes that kept events were stored as.",
    "stage_seconds": "Time spent in a stage.",
    "path_passed": "Events that passed a path's condition, before its prescale.",
    "path_kept": "Events that a path kept.",
    "path_pure": "Events that only this path kept.",
    "path_shared": "Kept events, each split evenly among the paths that kept it.",
    "path_unknown": "Events that a path could not decide.",
    "path_suppressed": "Events that a path's cooldown held back.",
    "path_evicted": "Entities that a full cooldown forgot early.",
    "path_would_keep": "Events that a shadow path would have kept.",
    "path_would_add": "Events that a shadow path would have kept, and no other path did.",
    "path_overlap": "Events that two paths both kept.",
    "path_cut_left": "Events that a path's first conditions did not reject, under the active menu.",
}
_GAUGES = {
    "store_up": "Whether events can be stored.",
    "upkeep_up": "Whether archiving and retention last succeeded.",
    "archive_bytes": "The size of the Parquet archive.",
    "in_flight_bytes": "What the requests under way hold.",
    "waiting_requests": "Requests that wait for a thread.",
    "kafka_up": "Whether publishing menus to Kafka and collecting from it go well.",
    "kafka_lag_messages": "Messages of a trigger's input topic that no worker has judged yet.",
    "kafka_uncollected_messages": "Offsets of the workers' output that are not stored yet.",
    "kafka_workers": "A trigger's workers, by whether they are ready.",
    "trigger_active": "Whether a trigger has a menu.",
    "path_threshold": "The rank that an event now needs.",
    "path_budget_hz": "The events a second that a path may keep.",
    "path_band": "The ends of the band in which a path's share of the stream usually lies.",
    "path_out_of_band": "Whether a path's share of the stream is above (1) or below (-1) its band.",
    "path_silent": "Whether a path has stopped keeping events.",
    "drift_distance": "The Kolmogorov distance of a feature or score from the training events.",
    "model_drifted": "Whether any feature of a model, or its score, has drifted.",
    "labelled_ratio": "The share of kept events that have a label.",
    "precision_ratio": "The share of signal among kept events, and the ends of its 95% interval.",
    "efficiency_ratio": "The share of the stream's signal that is kept, and the ends of its 95% interval.",
    "path_labelled_ratio": "The share of a path's kept events that have a label.",
    "path_precision_ratio": "The share of signal among a path's kept events, and the ends of its 95% interval.",
    "path_efficiency_ratio": "The share of the stream's signal that a path keeps, and the ends of its 95% interval.",
}

#: A metric's name, its value, and its labels.
Point = tuple[str, float, dict[str, str]]


def of_service(engine: Engine) -> list[Point]:
    gauges = {
        "store_up": not engine.journal.fault,
        "upkeep_up": not engine.upkeep.failed,
        "archive_bytes": engine.archive.bytes,
        "in_flight_bytes": engine.memory.used,
        "waiting_requests": engine.gate.waiting,
    }
    refusals = dict.fromkeys([429, 503], 0) | engine.refusals  # A series that starts above 0 shows no increase.
    return [
        *((name, value, {}) for name, value in gauges.items()),
        *(("refusals", count, {"status": str(status)}) for status, count in refusals.items()),
    ]


def of_cluster(status: dict[str, Any]) -> Iterator[Point]:
    if status["broker"]:
        yield "kafka_up", not status["faults"], {}
    names = {
        "lag": "lag_messages",
        "uncollected": "uncollected_messages",
        "lost": "lost_messages",
        "dead_letters": "dead_letters",
        "misplaced": "misplaced_events",
    }
    for name, own in status["triggers"].items():
        trigger = {"trigger": name}
        yield from ((f"kafka_{metric}", own[key], trigger) for key, metric in names.items() if own[key] is not None)
        for ready in (True, False):
            count = sum(worker["ready"] == ready for worker in own["workers"])
            yield "kafka_workers", count, trigger | {"ready": str(ready).lower()}


def of_trigger(name: str, snapshot: Snapshot, drift: dict[str, Any], efficiency: dict[str, Any]) -> list[Point]:
    points = [*_counts(snapshot), *_paths(snapshot), *_drift(drift), *_labels(snapshot, efficiency)]
    return [(metric, value, {"trigger": name} | labels) for metric, value, labels in points]


def exposition(points: list[Point]) -> bytes:
    registry = CollectorRegistry()
    registry.register(_Points(points))
    ProcessCollector(registry=registry)
    return generate_latest(registry)


class _Points(Collector):
    def __init__(self, points: list[Point]) -> None:
        self._points = points

    def collect(self) -> Iterable[Metric]:
        families: dict[str, CounterMetricFamily | GaugeMetricFamily] = {}
        for name, value, labels in self._points:
            if name not in families:
                kind = CounterMetricFamily if name in _COUNTERS else GaugeMetricFamily
                families[name] = kind(f"eventsieve_{name}", _COUNTERS.get(name) or _GAUGES[name], labels=list(labels))
            families[name].add_metric(list(labels.values()), value)
        return families.values()


def _counts(snapshot: Snapshot) -> Iterator[Point]:
    named = snapshot.totals.named()
    yield "trigger_active", bool(snapshot.program), {}
    yield from ((f"events_{count}", named[count,], {}) for count in ("seen", "kept", "errors"))
    yield from ((f"bytes_{count}", named[f"{count}_bytes",], {}) for count in ("seen", "kept"))
    yield from (("stage_seconds", seconds, {"stage": stage}) for stage, seconds in rates.stage_seconds(named).items())


def _paths(snapshot: Snapshot) -> Iterator[Point]:
    program = snapshot.program
    if not program:
        return
    named = snapshot.totals.named()
    report = snapshot.totals.report()
    thresholds = snapshot.thresholds()
    for rule, left in zip(program.rules, rates.steps_left(snapshot.totals.present, program).values(), strict=True):
        path = {"path": rule.name}
        yield from ((f"path_{name}", count, path) for name, count in report["paths"][rule.name].items())
        yield "path_shared", rates.shared(named, rule.name), path
        yield from (("path_cut_left", n, path | {"cuts": str(cuts)}) for cuts, n in enumerate(left[:-2][:MOST]))
        gauges = {"path_threshold": thresholds.get(rule.name), "path_budget_hz": rule.budget_hz}
        yield from ((name, value, path) for name, value in gauges.items() if value is not None)
    pairs = {key[1:]: count for key, count in rates.overlaps(named).items() if program.paths.keys() >= set(key[1:])}
    for pair in heapq.nlargest(MOST, pairs, pairs.__getitem__):
        yield "path_overlap", pairs[pair], dict(zip(("path", "other"), pair, strict=True))


def _drift(drift: dict[str, Any]) -> Iterator[Point]:
    for path, own in drift["paths"].items():
        yield "path_out_of_band", (own["status"] == "high") - (own["status"] == "low"), {"path": path}
        yield "path_silent", own["status"] == "silent", {"path": path}
        for end, share in zip(("low", "high"), own["band"] or (), strict=False):
            yield "path_band", share, {"path": path, "end": end}
    for alias, own in drift["models"].items():
        yield "model_drifted", own["status"] == "drifted", {"model": alias}
        distances = {name: feature["distance"] for name, feature in own["features"].items()}
        for name in heapq.nlargest(MOST, distances, distances.__getitem__):
            yield "drift_distance", distances[name], {"model": alias, "feature": name}


def _labels(snapshot: Snapshot, efficiency: dict[str, Any]) -> Iterator[Point]:
    active = snapshot.program.paths if snapshot.program else {}
    paths = [("path_", own, {"path": path}) for path, own in efficiency["paths"].items() if path in active]
    for prefix, own, labels in [("", efficiency, {}), *paths]:
        if own.get("labelled_share") is not None:
            yield f"{prefix}labelled_ratio", own["labelled_share"], labels
        for name in ("precision", "efficiency"):
            if own.get(name) is not None:
                for end, value in zip(("estimate", "low", "high"), (own[name], *own[f"{name}_interval"]), strict=True):
                    yield f"{prefix}{name}_ratio", value, labels | {"end": end}
