"""Whether each path keeps as much of the stream as it usually does."""

import itertools
from typing import Any

import numpy as np

from ...filters.evaluation.program import Program
from ...models.intervals import binomial, binomials
from .rates import periods
from .snapshot import Snapshot

#: The history is taken in so many steps of so many seconds; those of a young trigger are shorter.
_STEPS = 288
_STEP = 300
#: A band spans the usual steps but the outermost tenths, as far as they are more than noise, and this factor beyond.
_SLACK = 1.5
_TAIL = 0.0005
#: A path is silent once it has missed this many events that it would usually have kept.
_MISSED = 15


def bands(snapshot: Snapshot, program: Program, step: float | None) -> dict[str, dict[str, Any]]:
    step = step or min(max((snapshot.now - snapshot.hosted.ledger.created) // 8, 1), _STEP)
    steps = periods(snapshot, _STEPS * step, step)
    era = snapshot.totals.era.number, program.menu_hash
    present = [own.present for *_, own in steps if (own.era.number, own.era.scheme.menu_hash) == era]
    seen = [own.seen for own in present]
    by_step = {name: [own.by_path(name).tolist() for own in present] for name in ("passed", "kept", "would_keep")}
    report = {}
    for number, rule in enumerate(program.rules):
        # Under a budget a second, the kept share is meant to fall as the input rises.
        of = "passed" if rule.budget_hz else "kept"
        name = "would_keep" if of == "kept" and rule.path.shadow else of
        report[rule.name] = judge(seen, [own[number] for own in by_step[name]]) | {"of": of}
    return report


def judge(seen: list[int], kept: list[int]) -> dict[str, Any]:
    """The last two steps, of which one is under way, against those before."""
    recent = sum(kept[-2:]), sum(seen[-2:])
    report: dict[str, Any] = {
        "status": "idle" if not recent[1] else "learning",
        "share": recent[0] / recent[1] if recent[1] else None,
    }
    usual = np.array([pair for pair in zip(kept[:-2], seen[:-2], strict=True) if pair[1] > 0])
    if _is_silent(seen, kept):
        report["status"] = "silent"
    if len(usual) < 3:
        return report | {"band": None}
    lows, highs = binomials(usual[:, 0], usual[:, 1], _TAIL)
    low, high = binomial(sum(kept[:-2]), sum(seen[:-2]), _TAIL)
    band = [min(low, np.quantile(highs, 0.1)) / _SLACK, min(max(high, np.quantile(lows, 0.9)) * _SLACK, 1)]
    if report["status"] == "learning":
        low, high = binomial(*recent, _TAIL)
        report["status"] = "high" if low > band[1] else "low" if high < band[0] else "ok"
    return report | {"band": list(map(float, band))}


def _is_silent(seen: list[int], kept: list[int]) -> bool:
    """Whether it has kept nothing for much longer than chance explains, or than it has paused before."""
    runs = itertools.groupby(zip(seen, kept, strict=True), lambda pair: pair[1] > 0)
    gaps = [sum(count for count, _ in run) for keeping, run in runs if not keeping]
    if not gaps or kept[-1] or not sum(kept):
        return False
    usual = binomial(sum(kept), sum(seen) - gaps[-1])[0]
    return gaps[-1] * usual >= _MISSED and gaps[-1] > 2 * max(gaps[:-1], default=0)
