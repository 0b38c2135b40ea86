"""A trigger at one moment. It is taken on the event loop, and read on a thread."""

import time
from typing import NamedTuple

from ...filters.accounting.totals import Totals
from ...filters.evaluation.program import Program
from ...filters.stages.state import State
from ..hosted import HostedTrigger


class Snapshot(NamedTuple):
    hosted: HostedTrigger
    program: Program | None
    totals: Totals
    state: State
    #: The newest that a request or a Kafka worker has noted.
    noted_thresholds: dict[str, float | None]
    now: float

    @classmethod
    def of(cls, hosted: HostedTrigger) -> "Snapshot":
        ledger = hosted.ledger
        program = hosted.trigger.program if hosted.trigger else None
        return cls(hosted, program, ledger.totals, ledger.keeper.state, ledger.thresholds(), time.time())

    def thresholds(self) -> dict[str, float | None]:
        return self.program.thresholds(self.state) | self.noted_thresholds if self.program else {}
