"""What a trigger made of some events, as tables and counts."""

from functools import cached_property
from typing import Any

import pyarrow as pa

from ..events.arrow.tables import table_of
from .accounting.counts import Counts, Scheme
from .accounting.totals import NOTHING
from .outcome import Outcome


class Result:
    """The kept events, the error events and the counts of a call."""

    def __init__(self, scheme: Scheme, outcomes: list[Outcome]) -> None:
        self.outcomes = outcomes
        #: The counts as they are summed and stored.
        self.total = outcomes[0].counts if outcomes else Counts(scheme)
        for outcome in outcomes[1:]:
            self.total += outcome.counts

    @cached_property
    def kept(self) -> pa.Table:
        """The kept events, whole and in order, with the `sieve_` columns."""
        holding = [outcome for outcome in self.outcomes if outcome.kept] or self.outcomes[:1]
        return table_of([outcome.kept_events() for outcome in holding])

    @cached_property
    def errors(self) -> pa.Table:
        """The events that some path could not decide, with `sieve_error`."""
        holding = [outcome for outcome in self.outcomes if outcome.errors] or self.outcomes[:1]
        return table_of([outcome.error_events() for outcome in holding])

    @cached_property
    def counts(self) -> dict[str, Any]:
        """Events seen, kept and in error, the reduction, and each path's own counts."""
        return report(self.total)

    def __repr__(self) -> str:
        return "<eventsieve result: {seen:,} seen, {kept:,} kept, {errors:,} errors>".format_map(self.counts)


def report(counts: Counts) -> dict[str, Any]:
    """Counts as `Result.counts` gives them."""
    return NOTHING.under(counts.scheme).plus(counts).report() | {"menu": counts.scheme.menu_hash}
