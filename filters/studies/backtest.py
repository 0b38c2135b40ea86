"""Predicting what a menu would keep, from a weighted sample of events. Chances are multiplied, and never drawn."""

import ast
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...events.arrow.batch import Batch
from ...events.arrow.names import columns_behind
from ...events.errors import Invalid
from ...events.formats.json.writer import json_values
from ...events.kernels.bitmaps import contains
from ...events.kernels.jit import Array
from ...models.intervals import Sum, poisson
from ..accounting.kept_columns import PATH_WEIGHTS, PATHS, SEQ, TIME
from ..accounting.weights import OPEN, UNKNOWN
from ..evaluation.candidates import Candidates
from ..evaluation.plan import Plans
from ..evaluation.program import Program
from ..stages.stage import Forecast
from .curves import Sweep

_EXAMPLES = 20
#: A change of chance below this is rounding.
_NO_CHANGE = 1e-12
#: Events and their weights, or None for those that the menu would give them.
Weighted = tuple[Batch, Array | None]


class _Evaluation:
    """What a menu makes of a sample, batch by batch."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self.sweeps = [Sweep.of(trees) for trees in program.trees.values()]
        self._plans = Plans(program, shortcuts=False)
        #: For each path, the parts of its columns: "passed", "unknown", "swept", and what its stages need.
        self._parts: list[dict[str, list[Array]]] = [{} for _ in program.rules]

    def add(self, batch: Batch) -> Candidates:
        plan = self._plans.of(batch.layout)
        candidates = plan.evaluate(batch)
        rows = np.arange(batch.rows)
        for number, (parts, sweep) in enumerate(zip(self._parts, self.sweeps, strict=True)):
            columns = {role: values[rows] for role, values in candidates.inputs.get(number, {}).items()}
            columns["passed"] = contains(candidates.bits[OPEN, number], rows)
            columns["unknown"] = contains(candidates.bits[UNKNOWN, number], rows)
            if sweep:
                columns["swept"] = sweep.values(plan, batch)
            for name, values in columns.items():
                parts.setdefault(name, []).append(values)
        return candidates

    def columns(self, number: int) -> dict[str, Array]:
        return {name: np.concatenate(parts) for name, parts in self._parts[number].items()}


def backtest(
    program: Program, sample: Iterable[Batch], input_rate: float | None, against: Program | None, path: str | None
) -> dict[str, Any]:
    """`path` says that the sample was kept by an earlier trigger, and which of its paths to take events from."""
    return predict(program, _weighted(sample, path), input_rate, against)


def predict(
    program: Program,
    sample: Iterable[Weighted],
    input_rate: float | None,
    against: Program | None,
    fallback_rate: float | None = None,
) -> dict[str, Any]:
    """Without `input_rate`, the rate follows from the sample's times, or where they show none is `fallback_rate`."""
    own = _Evaluation(program)
    other = _Evaluation(against) if against else None
    weights, times, names = [np.empty(0)], [np.empty(0)], list[pa.RecordBatch]()
    for batch, stated in sample:
        candidates = own.add(batch)
        if other:
            other.add(batch)
        incoming = candidates.weights[: batch.rows] if len(candidates.weights) else np.ones(batch.rows)
        weights.append(incoming if stated is None else stated)
        times.append(candidates.seconds[: batch.rows] if len(candidates.seconds) else _stored_at(batch))
        names.append(batch.arrow.select(columns_behind({*program.menu.id, SEQ}, batch.layout.types_by_name)))
    weight = np.concatenate(weights)
    if not len(weight) or not np.isfinite(weight).all() or weight.sum() <= 0:
        raise Invalid("the sample has no events, or their weights are missing or add up to nothing")
    rate = input_rate or _rate(weight, np.concatenate(times)) or fallback_rate
    return _Report(weight, rate).of(own, other, names)


def kept_by(batch: Batch, path: str) -> tuple[Batch, Array]:
    """Of kept events, those that a path kept, and their weights on it."""
    paths, weights = (batch.arrow.column(batch.layout.position(name)) for name in (PATHS, PATH_WEIGHTS))
    if not pa.types.is_nested(paths.type):
        raise Invalid("sieve_paths is not a list; use kept events that were saved as Arrow, Parquet or JSON")
    chosen = pc.equal(paths.flatten(), path)
    rows = np.array(pc.list_parent_indices(paths).filter(chosen), np.int64)
    return batch.take(rows), np.array(weights.flatten().filter(chosen), float)


def _weighted(sample: Iterable[Batch], path: str | None) -> Iterator[Weighted]:
    for part in (part for batch in sample for part in batch.slices() if part.rows):
        events, weights = kept_by(part, path) if path else (part, None)
        if events.rows:
            yield events, weights


def _stored_at(batch: Batch) -> Array:
    """In seconds; NaN for events that were not stored."""
    if TIME in batch.layout.positions and pa.types.is_timestamp(batch.arrow[TIME].type):
        return np.asarray((np.array(batch.arrow[TIME]) - np.datetime64(0, "s")) / np.timedelta64(1, "s"))
    return np.full(batch.rows, np.nan)


def _rate(weights: Array, seconds: Array) -> float | None:
    """Events at the first moment only open the span. To count them would double the rate of two requests."""
    first = np.nanmin(seconds, initial=np.inf)
    later = seconds > first
    total = weights[later].sum()
    return float(total / (seconds[later].max() - first)) if total > 0 else None


class _Report:
    def __init__(self, weights: Array, input_rate: float | None) -> None:
        self._weights = weights
        self._total = float(weights.sum())
        self._input_rate = input_rate

    def of(self, own: _Evaluation, other: _Evaluation | None, names: list[pa.RecordBatch]) -> dict[str, Any]:
        program = own.program
        chances, facts = self._chances(own)
        overlaps = (chances * self._weights) @ chances.T / self._total
        paths = {}
        for number, rule in enumerate(program.rules):
            overlap = {name: float(overlaps[number, i]) for i, name in enumerate(program.paths) if i != number}
            paths[rule.name] = self._path(own, number, chances[number]) | {"overlap": overlap} | facts[number]
        kept = _any_path(program, chances)
        notes = [entry["note"] for entry in paths.values() if "note" in entry and "shadow" not in entry]
        report = {
            "events": len(kept),
            "weight": self._total,
            "input_hz": self._input_rate,
            "kept": self._figure(kept) | ({"note": notes[0]} if notes else {}),
            "paths": paths,
        }
        if other:
            change = kept - _any_path(other.program, self._chances(other)[0])
            for name, signed in [("gained", change), ("lost", -change)]:
                part = np.where(signed > _NO_CHANGE, signed, 0)
                report[name] = self._figure(part) | {"examples": _examples(part, names)}
        return report

    def _allowance(self, path: str, per_second: float) -> float:
        if self._input_rate is None:
            raise Invalid(
                f'path "{path}" has a budget a second; '
                "state the input rate (--rate, or input_rate), or give the menu a `time`"
            )
        return per_second * self._total / self._input_rate

    def _chances(self, evaluation: _Evaluation) -> tuple[Array, list[dict[str, Any]]]:
        """Each path's chance for each event once its stages have settled, and what those report."""
        rules = evaluation.program.rules
        chances, facts = np.empty((len(rules), len(self._weights))), []
        for number, rule in enumerate(rules):
            columns = evaluation.columns(number)
            chances[number] = columns["passed"]
            forecast = Forecast(chances[number], self._weights, columns, partial(self._allowance, rule.name))
            facts.append({name: value for stage in rule.stages for name, value in stage.predict(forecast).items()})
        return chances, facts

    def _path(self, evaluation: _Evaluation, number: int, chance: Array) -> dict[str, Any]:
        path, sweep = evaluation.program.rules[number].path, evaluation.sweeps[number]
        columns = evaluation.columns(number)
        entry = self._figure(chance, 1 / path.prescale)
        entry["unknown_share"] = float(columns["unknown"] @ self._weights / self._total)
        if path.shadow:
            entry["shadow"] = True
        if sweep:
            points = sweep.points(columns["swept"], self._weights / self._total / path.prescale)
            entry["curve"] = {
                "of": ast.unparse(sweep.value),
                "keeps": ">=" if sweep.sign > 0 else "<=",
                "points": [{"threshold": threshold} | self._share(share) for threshold, share in points],
            }
        return entry

    def _share(self, share: float) -> dict[str, float]:
        return {"share": share} | ({"hz": share * self._input_rate} if self._input_rate else {})

    def _figure(self, chance: Array, most: float = 1.0) -> dict[str, Any]:
        """A share of the stream with a 95% interval (Fay and Feuer's, which holds when none is seen), and its rate."""
        terms = chance * self._weights / self._total
        share = float(terms.sum())
        found = Sum.of(terms, most * np.abs(self._weights).max() / self._total)
        # Each sum is taken as a Poisson count, of the effective number of events, scaled to the same mean.
        more = found.with_one_more()
        low = poisson(share**2 / found.squares, share / found.squares)[0] if share > 0 else 0.0
        high = min(poisson(more.total**2 / more.squares - 1, more.total / more.squares)[1], most)
        figure = {"sampled": int(np.count_nonzero(chance)), **self._share(share), "share_interval": [low, high]}
        return figure | ({"hz_interval": [low * self._input_rate, high * self._input_rate]} if self._input_rate else {})


def _any_path(program: Program, chances: Array) -> Array:
    return np.asarray(1 - np.prod(1 - chances[[not rule.path.shadow for rule in program.rules]], 0))


def _examples(change: Array, names: list[pa.RecordBatch]) -> list[dict[str, Any]]:
    """The events whose chance changes most: their row in the sample, and what identifies them."""
    starts = np.cumsum([0, *map(len, names)])
    examples = []
    for row in np.argsort(-change, kind="stable")[:_EXAMPLES].tolist():
        if change[row]:
            part = int(starts.searchsorted(row, "right")) - 1
            event = names[part].slice(row - starts[part], 1)
            examples.append({"row": row} | {name: json_values(event[name])[0] for name in event.schema.names})
    return examples
