"""Predicting what a menu would keep, from a weighted sample of events. Chances are multiplied, and never drawn."""

import ast
from collections.abc import Iterable
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...events.arrow.batch import Batch
from ...events.errors import Invalid
from ...events.expressions.comparisons import GREATER, LESS, OUTCOMES, mirrored
from ...events.expressions.syntax import conjuncts
from ...events.expressions.values import TRUE, UNKNOWN, Frame, Kind
from ...events.formats.json.writer import json_values
from ...events.kernels.jit import Array
from ...models.intervals import Sum, poisson
from ..accounting.kept_columns import SEQ, TIME
from ..menu.plan import Plan
from ..menu.program import Program
from ..rules import Rule
from ..stages.budget import chances_at, cut, tally

_CURVE_POINTS, _EXAMPLES = 25, 20
_STATE_A_RATE = "state the input rate (--rate, or input_rate), or give the menu a `time`"
_UPPER_BOUND = {"note": "a sample cannot show how often a key repeats, so once_per is left out: this is an upper bound"}
#: Events and their weights, or None for those that the menu would give them.
Weighted = tuple[Batch, Array | None]


class _Seen(NamedTuple):
    """What a menu makes of a sample: for each path and event, its truth and rank, and the value its last cut is on."""

    truth: Array
    ranks: Array
    swept: Array


def backtest(
    program: Program, sample: Iterable[Batch], input_rate: float | None, against: Program | None, path: str | None
) -> dict[str, Any]:
    """`path` says that the sample was kept by an earlier trigger, and which of its paths to take events from."""
    return predict(program, (part for batch in sample for part in _weighted(batch, path)), input_rate, against)


def predict(
    program: Program,
    sample: Iterable[Weighted],
    input_rate: float | None,
    against: Program | None,
    fallback_rate: float | None = None,
) -> dict[str, Any]:
    """Without `input_rate`, the rate follows from the sample's times, or where they show none is `fallback_rate`."""
    programs = [program, *([against] if against else [])]
    plan_of = cache(partial(Plan, shortcuts=False))
    weights, times, names = [np.empty(0)], [np.empty(0)], list[pa.RecordBatch]()
    parts: list[list[_Seen]] = [[] for _ in programs]
    for batch, own in sample:
        for each, part in zip(programs, parts, strict=True):
            part.append(_look(plan_of(each, batch.layout), batch))
        plan = plan_of(program, batch.layout)
        weights.append(_incoming(plan, batch) if own is None else own)
        times.append(_seconds(plan, batch))
        names.append(batch.arrow.select([name for name in (*program.menu.id, SEQ) if name in batch.layout.positions]))
    weight = np.concatenate(weights)
    if not len(weight) or not np.isfinite(weight).all() or weight.sum() <= 0:
        raise Invalid("the sample has no events, or their weights are missing or add up to nothing")
    seen = [_Seen(*(np.concatenate(field, 1) for field in zip(*each, strict=True))) for each in parts]
    rate = input_rate or _rate(weight, np.concatenate(times)) or fallback_rate
    return _Report(weight, rate).of(programs, seen, names)


def kept_by(batch: Batch, path: str) -> tuple[Batch, Array]:
    """Of kept events, those that a path kept, and their weights on it."""
    paths, weights = (batch.arrow.column(batch.layout.position(name)) for name in ("sieve_paths", "sieve_path_weights"))
    if not pa.types.is_nested(paths.type):
        raise Invalid("sieve_paths is not a list; use kept events that were saved as Arrow, Parquet or JSON")
    chosen = pc.equal(paths.flatten(), path)
    rows = np.array(pc.list_parent_indices(paths).filter(chosen), np.int64)
    return batch.take(rows), np.array(weights.flatten().filter(chosen), float)


def _weighted(batch: Batch, path: str | None) -> list[Weighted]:
    parts: list[Weighted] = [kept_by(batch, path)] if path and batch.rows else [(part, None) for part in batch.slices()]
    return [part for part in parts if part[0].rows]


def _incoming(plan: Plan, batch: Batch) -> Array:
    return plan.weight.evaluate(Frame(batch), None).data if plan.weight else np.ones(batch.rows)


def _seconds(plan: Plan, batch: Batch) -> Array:
    """When each event happened, or else when it was stored; NaN where neither is known."""
    if plan.time:
        frame = Frame(batch)
        return np.where(plan.time.unknown(frame, None), np.nan, plan.seconds(frame, np.arange(batch.rows)))
    if TIME in batch.layout.positions and pa.types.is_timestamp(batch.arrow[TIME].type):
        return np.asarray((np.array(batch.arrow[TIME]) - np.datetime64(0, "s")) / np.timedelta64(1, "s"))
    return np.full(batch.rows, np.nan)


def _rate(weights: Array, seconds: Array) -> float | None:
    """Events at the first moment only open the span. To count them would double the rate of two requests."""
    first = np.nanmin(seconds, initial=np.inf)
    later = seconds > first
    total = weights[later].sum()
    return float(total / (seconds[later].max() - first)) if total > 0 else None


def _last_cut(trees: dict[str, ast.expr]) -> tuple[ast.expr, int, list[ast.expr]] | None:
    """What a path's curve sweeps, +1 if more of it passes and else -1, and the conditions that stay."""
    parts = conjuncts(trees["when"])
    if "rank" in trees:
        return trees["rank"], 1, parts
    for part in reversed(parts):
        if isinstance(part, ast.Compare) and (outcomes := OUTCOMES.get(type(part.ops[0]), 0)):
            for value, bound, sense in [
                (part.left, part.comparators[0], outcomes),
                (part.comparators[0], part.left, mirrored(outcomes)),
            ]:
                constant = bound.operand if isinstance(bound, ast.UnaryOp) else bound
                if (
                    isinstance(constant, ast.Constant)
                    and not isinstance(constant.value, str)
                    and bool(sense & LESS) != bool(sense & GREATER)
                ):
                    return value, 1 if sense & GREATER else -1, [other for other in parts if other is not part]
    return None


def _look(plan: Plan, batch: Batch) -> _Seen:
    _, frame, truth = plan.evaluate(batch)[:3]
    ranks, swept = np.zeros((len(plan.ranks), batch.rows)), np.full(truth.shape, np.nan)
    for place, (number, rank) in enumerate(plan.ranks.items()):
        if len(rows := np.flatnonzero(truth[number] == TRUE)):
            ranks[place, rows] = rank.evaluate(frame, rows).data
    for number, trees in enumerate(plan.program.trees.values()):
        if (found := _last_cut(trees)) and plan.scalar(found[0]).kind is not Kind.TEXT:
            others = plan.condition(ast.BoolOp(ast.And(), [ast.Constant(True), *found[2]]))
            if len(rows := np.flatnonzero(others.evaluate(frame, None).data == TRUE)):
                swept[number, rows] = plan.number(found[0]).evaluate(frame, rows).data
    return _Seen(truth, ranks, swept)


class _Report:
    def __init__(self, weights: Array, input_rate: float | None) -> None:
        self._weights, self._total, self._input_rate = weights, float(weights.sum()), input_rate

    def _allowance(self, rule: Rule, per_second: float) -> float:
        if self._input_rate is None:
            raise Invalid(f'path "{rule.name}" has a budget a second; {_STATE_A_RATE}')
        return per_second * self._total / self._input_rate

    def _chances(self, program: Program, seen: _Seen) -> tuple[Array, dict[str, float]]:
        """Each path's chance for each event once its budgets have settled, and the thresholds they settle at."""
        chances, thresholds, ranks = (seen.truth == TRUE).astype(float), {}, iter(seen.ranks)
        for chance, rule in zip(chances, program.rules, strict=True):
            if rule.keep:
                passed = chance > 0
                rank, weights = next(ranks)[passed], self._weights[passed]
                allowance = (
                    rule.keep.per_unit * weights.sum()
                    if rule.keep.is_share
                    else self._allowance(rule, rule.keep.per_unit)
                )
                thresholds[rule.name], tie = cut(*tally(rank, weights), allowance)
                chance[passed] = chances_at(rank, thresholds[rule.name], tie)
            chance /= rule.path.prescale
            if rule.cap and (expected := chance @ self._weights) > 0:
                chance *= min(1, self._allowance(rule, rule.cap.per_unit) / expected)
        return chances, thresholds

    def _figure(self, chance: Array, most: float = 1.0) -> dict[str, Any]:
        """A share of the stream with a 95% interval (Fay and Feuer's, which holds when none is seen), and its rate."""
        terms = chance * self._weights / self._total
        share, found = float(terms.sum()), Sum.of(terms, most * np.abs(self._weights).max() / self._total)
        # Each sum is taken as a Poisson count, of the effective number of events, scaled to the same mean.
        more = found.with_one_more()
        low = poisson(share**2 / found.squares, share / found.squares)[0] if share > 0 else 0.0
        interval = [low, min(poisson(more.total**2 / more.squares - 1, more.total / more.squares)[1], most)]
        rate = self._input_rate
        rates = {"hz": share * rate, "hz_interval": [end * rate for end in interval]} if rate else {}
        return {"sampled": int(np.count_nonzero(chance)), "share": share, "share_interval": interval} | rates

    def _curve(self, values: Array, sign: int, prescale: int) -> list[dict[str, float]]:
        known = np.isfinite(values)
        distinct, masses = tally(sign * values[known], self._weights[known])
        shares = masses.cumsum() / self._total / prescale
        places = (
            np.unique(np.geomspace(1, len(distinct), _CURVE_POINTS).round().astype(int)) - 1 if len(distinct) else []
        )
        places = np.arange(len(distinct)) if len(distinct) <= _CURVE_POINTS else places
        rate = self._input_rate
        return [
            {"threshold": float(sign * distinct[i]), "share": float(shares[i])}
            | ({"hz": float(shares[i] * rate)} if rate else {})
            for i in places
        ]

    def of(self, programs: list[Program], seen: list[_Seen], names: list[pa.RecordBatch]) -> dict[str, Any]:
        program, (chances, thresholds) = programs[0], self._chances(programs[0], seen[0])
        overlap, paths = (chances * self._weights) @ chances.T / self._total, {}
        for number, (rule, trees) in enumerate(zip(program.rules, program.trees.values(), strict=True)):
            entry = paths[rule.name] = self._figure(chances[number], 1 / rule.path.prescale)
            entry["unknown_share"] = float((seen[0].truth[number] == UNKNOWN) @ self._weights / self._total)
            entry["overlap"] = {
                other: float(overlap[number, i]) for i, other in enumerate(program.paths) if i != number
            }
            if rule.keep:
                entry["threshold"] = thresholds[rule.name] if np.isfinite(thresholds[rule.name]) else None
            if rule.path.once_per:
                entry |= _UPPER_BOUND
            if rule.path.shadow:
                entry["shadow"] = True
            if found := _last_cut(trees):
                points = self._curve(seen[0].swept[number], found[1], rule.path.prescale)
                entry["curve"] = {
                    "of": ast.unparse(found[0]),
                    "keeps": ">=" if found[1] > 0 else "<=",
                    "points": points,
                }
        kept = _any_path(program, chances)
        cooled = any(rule.path.once_per and not rule.path.shadow for rule in program.rules)
        report = {
            "events": len(kept),
            "weight": self._total,
            "input_hz": self._input_rate,
            "kept": self._figure(kept) | (_UPPER_BOUND if cooled else {}),
            "paths": paths,
        }
        if len(programs) > 1:
            change = kept - _any_path(programs[1], self._chances(programs[1], seen[1])[0])
            for name, part in [("gained", change.clip(0)), ("lost", (-change).clip(0))]:
                report[name] = self._figure(np.where(part > 1e-12, part, 0)) | {"examples": _examples(part, names)}
        return report


def _any_path(program: Program, chances: Array) -> Array:
    return np.asarray(1 - np.prod(1 - chances[[not rule.path.shadow for rule in program.rules]], 0))


def _examples(change: Array, names: list[pa.RecordBatch]) -> list[dict[str, Any]]:
    """The events whose chance changes most: their row in the sample, and what identifies them."""
    starts, examples = np.cumsum([0, *map(len, names)]), []
    for row in np.argsort(-change, kind="stable")[:_EXAMPLES].tolist():
        if change[row] > 1e-12:
            part = int(starts.searchsorted(row, "right")) - 1
            event = names[part].slice(row - starts[part], 1)
            examples.append({"row": row} | {name: json_values(event[name])[0] for name in event.schema.names})
    return examples
