"""What a trigger made of some events, as tables and counts."""

import itertools
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from ..events.arrow.batch import joined
from ..events.arrow.tables import table_of
from .accounting.counts import Counts, Scheme
from .accounting.kept_columns import Legend
from .outcome import Outcome


class Result:
    """The kept events, the error events and the counts of a call."""

    def __init__(self, legend: Legend, outcomes: list[Outcome]) -> None:
        self.legend, self.outcomes = legend, outcomes

    @cached_property
    def kept(self) -> pa.Table:
        """The kept events, whole and in order, with the `sieve_` columns."""
        batches = []
        for layout, run in itertools.groupby(self._holding("kept"), lambda outcome: outcome.layout):
            outcomes = list(run)
            if len(outcomes) == 1:
                batches.append(outcomes[0].kept_events(self.legend))
                continue
            verdicts, start = np.concatenate([outcome.verdicts for outcome in outcomes]), 0
            for events in joined((outcome.kept.arrow for outcome in outcomes if outcome.kept), 1 << 13):
                batches.append(self.legend.annotate(layout, events, verdicts[start : (start := start + len(events))]))
        return table_of(batches)

    @cached_property
    def errors(self) -> pa.Table:
        """The events that some path could not decide, with `sieve_error`."""
        return table_of([outcome.error_events() for outcome in self._holding("errors")])

    def _holding(self, field: str) -> list[Outcome]:
        return [outcome for outcome in self.outcomes if getattr(outcome, field)] or self.outcomes[:1]

    @cached_property
    def counts(self) -> dict[str, Any]:
        """Events seen, kept and in error, the reduction, and each path's own counts."""
        return self.add_to(Counts()).report() | {"menu": self.legend.menu}

    def add_to(self, counts: Counts) -> Counts:
        counts.add(scheme := Scheme(self.legend.menu, self.legend.paths))
        for outcome in self.outcomes:
            if outcome.counts is not None:
                counts.add(scheme, outcome.counts[: scheme.size])
        return counts

    def __repr__(self) -> str:
        return "<eventsieve result: {seen:,} seen, {kept:,} kept, {errors:,} errors>".format_map(self.counts)
