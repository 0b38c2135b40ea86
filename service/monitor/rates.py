"""Counts as rates and shares, with their intervals, and their history."""

import ast
import itertools
import math
from collections import Counter
from datetime import UTC, datetime
from typing import Any

from ...events.errors import Invalid
from ...filters.accounting.counts import WHOLE, Counts, Key
from ...filters.accounting.totals import Totals
from ...filters.evaluation.program import Program
from ...models.intervals import binomial, poisson
from ..store.ledger import resolution
from .snapshot import Snapshot

#: A history has about so many steps unless it is told their length, and never more than the most.
_STEPS = 120
_MOST_STEPS = 2000


def rates(snapshot: Snapshot, window: float | None) -> dict[str, Any]:
    program = snapshot.program
    with snapshot.hosted.database.reading() as connection:
        counts, seconds = snapshot.hosted.ledger.window(snapshot.totals, connection, window, snapshot.now)
    report = counts.report()
    named = counts.named()
    seen, kept = report["seen"], report["kept"]

    def hz(name: str, count: float) -> dict[str, Any]:
        return {f"{name}_hz": count / seconds, f"{name}_hz_interval": poisson(count, seconds)}

    flows = cut_flows(counts.present, program) if program else {}
    for path, own in report["paths"].items():
        own |= {"shared": shared(named, path), "shared_hz": shared(named, path) / seconds}
        own |= hz("passed", own["passed"]) | hz("kept", own["kept"]) | hz("pure", own["pure"])
        own |= {"kept_share": own["kept"] / seen if seen else None, "kept_share_interval": binomial(own["kept"], seen)}
        own |= {"overlap": {}, "cut_flow": flows.get(path, []), "active": path in flows}
    for (_, path, other), count in overlaps(named).items():
        report["paths"][path]["overlap"][other] = report["paths"][other]["overlap"][path] = count
    for rule in program.rules if program else ():
        if rule.budget_hz:
            report["paths"][rule.name]["budget_hz"] = rule.budget_hz
    for path, threshold in snapshot.thresholds().items():
        report["paths"][path]["threshold"] = threshold
    low, high = binomial(kept, seen)
    return report | {
        "seconds": seconds,
        **hz("seen", seen),
        **hz("kept", kept),
        **hz("errors", report["errors"]),
        "reduction_interval": [1 / high, 1 / low if low else None],
        "seen_bytes": named["seen_bytes",],
        "kept_bytes": named["kept_bytes",],
        "byte_reduction": named["seen_bytes",] / named["kept_bytes",] if named["kept_bytes",] else None,
        "stages": stage_seconds(named),
        "menu": program.menu_hash if program else None,
    }


def shared(named: Counter[Key], path: str) -> float:
    return named["pure", path] + named["parts", path] / WHOLE


def overlaps(named: Counter[Key]) -> dict[Key, int]:
    return {key: count for key, count in named.items() if key[0] == "both" and count}


def stage_seconds(named: Counter[Key]) -> dict[str, float]:
    return {stage: named[stage,] / 1e9 for stage in ("receive", "evaluate", "admit", "commit")}


def steps_left(counts: Counts, program: Program) -> dict[str, list[int]]:
    """For each path, under the present menu: the events seen, not rejected by each condition, passed, and kept."""
    flow = iter(counts.cut_flow.tolist())
    left = {}
    for number, (name, cuts) in enumerate(program.cuts.items()):
        last = "would_keep" if program.paths[name].shadow else "kept"
        passed, unknown, kept = (counts.by_path(count).item(number) for count in ("passed", "unknown", last))
        steps = [counts.seen, *itertools.islice(flow, len(cuts) - 1), passed + unknown, passed, kept]
        left[name] = list(itertools.accumulate(steps, min))  # A replayed event passes without having entered.
    return left


def cut_flows(counts: Counts, program: Program) -> dict[str, list[dict[str, Any]]]:
    flows = {}
    for rule, left in zip(program.rules, steps_left(counts, program).values(), strict=True):
        steps = [
            *map(ast.unparse, program.cuts[rule.name]),
            "is decided" if left[-2] < left[-3] else "",
            ", ".join(stage.describe() for stage in rule.stages),
        ]
        flows[rule.name] = [
            {"step": step, "entered": before, "left": after, "share_interval": binomial(after, before)}
            for step, (before, after) in zip(steps, itertools.pairwise(left), strict=True)
            if step not in ("", "True")
        ]
    return flows


def periods(snapshot: Snapshot, window: float | None, step: float | None) -> list[tuple[float, float, Totals]]:
    """The start, seconds and counts of each step of the history; the last is still under way."""
    ledger = snapshot.hosted.ledger
    now = snapshot.now
    window = max(min(window or math.inf, now - ledger.created), 1)
    if step and window / step > _MOST_STEPS:
        raise Invalid(
            f"that history has {window / step:,.0f} steps, and the limit is {_MOST_STEPS:,}; take longer ones"
        )
    length = math.ceil(step or window / _STEPS)
    for _ in range(2):  # The first edge lies up to a step before the window, where the history may be coarser.
        unit = resolution(min(window + length, now - ledger.created))
        length = -(-length // unit) * unit
    edges = range(int(now - window) // length * length, int(now) + 1, length)
    with snapshot.hosted.database.reading() as connection:
        totals = [*(ledger.totals_before(connection, edge) for edge in edges), snapshot.totals]
    times = itertools.pairwise([*(max(edge, ledger.created) for edge in edges), now])
    return [
        (start, end - start, after.since(before))
        for (start, end), (before, after) in zip(times, itertools.pairwise(totals), strict=True)
        if end > start
    ]


def thresholds(snapshot: Snapshot, window: float | None) -> list[dict[str, Any]]:
    with snapshot.hosted.database.reading() as connection:
        return snapshot.hosted.ledger.threshold_history(connection, snapshot.now - window if window else 0)


def history(snapshot: Snapshot, window: float | None, step: float | None) -> list[dict[str, Any]]:
    points = []
    for start, seconds, counts in periods(snapshot, window, step):
        named = counts.named()
        point = {"time": datetime.fromtimestamp(start, UTC).isoformat(), "seconds": seconds}
        point |= {name: named[name,] for name in ("seen", "kept", "errors", "seen_bytes", "kept_bytes")}
        points.append(point | {"paths": {key[1]: n for key, n in named.items() if key[0] == "kept" and key[1:]}})
    return points
