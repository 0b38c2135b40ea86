"""One budget for many partitions. Each tells the others what it would keep, and all find about one threshold."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from ...events.kernels.jit import Array
from ...filters.menu.schema import Rate
from ...filters.stages.clock import Peers
from ...filters.stages.steered import Steered
from ...filters.stages.steering import Steering, memory_of, tally
from ...filters.trigger import Trigger
from .notes import Heartbeat, PartitionReport, RankCurve
from .partition import Partition

#: A report that is this many seconds old is no longer believed.
_FORGOTTEN = 600
#: A budget's sample says little until it covers this many events.
_LEAST_ALLOWANCE = 5
#: When events come again after so many seconds, other partitions may have some too and not have said so yet.
_PAUSE = 1
#: Meanwhile the broker is asked for their ends at this interval.
_RECHECK = 0.05
#: Seconds over which a partition's rate is averaged.
_SMOOTHING = 2.0
_NO_DEMAND = RankCurve(ranks=[], shares=[], until=-math.inf)


@dataclass
class _BudgetActivity:
    """When a budget last changed, and the usual gap between its changes: by the wall clock, and by its own."""

    budget: Steering
    changed: float
    gap: float = 0
    own_gap: float = 0

    def curve(self, budget: Steering, now: float) -> RankCurve | None:
        if budget is not self.budget:
            self.gap = max(now - self.changed, self.gap / 2)
            self.own_gap = max(budget.latest - self.budget.latest, self.own_gap / 2)
            self.budget = budget
            self.changed = now
        quiet = now - self.changed > max(2 * self.gap, _PAUSE / 4)
        if budget.allowance < _LEAST_ALLOWANCE and not quiet:
            return None
        shares = budget.masses / max(budget.allowance, _LEAST_ALLOWANCE)
        size = _reach(shares)
        until = budget.latest + 2 * self.own_gap if quiet else math.inf
        return RankCurve(ranks=budget.ranks[:size].tolist(), shares=shares[:size].tolist(), until=until)


def _reach(shares: Array) -> int:
    """How many entries the whole budget could reach."""
    return int(shares.cumsum().searchsorted(1.0, "right")) + 1


@dataclass
class _PartitionActivity:
    seen: int
    measured: float
    hz: float = 0
    budgets: dict[str, _BudgetActivity] = field(default_factory=dict)

    def report(self, trigger: Trigger, partition: Partition, now: float) -> PartitionReport:
        seconds = now - self.measured
        if seconds > 0:
            self.hz += ((partition.seen - self.seen) / seconds - self.hz) * -math.expm1(-seconds / _SMOOTHING)
            self.seen = partition.seen
            self.measured = now
        curves = {}
        for stage in (stage for _, rule in trigger.program.stateful_rules for stage in rule.stages):
            if isinstance(stage, Steered) and stage.timed and partition.keeper.state.of(stage):
                budget = partition.keeper.state.of(stage)
                curves[stage.key] = self.budgets.setdefault(stage.key, _BudgetActivity(budget, now)).curve(budget, now)
        started = partition.caught_up or partition.seen > 0
        return PartitionReport(offset=partition.offset, started=started, hz=self.hz, budgets=curves)


class BudgetSharing:
    """`hear` may be called from another thread."""

    def __init__(self, ask_ends: Callable[[], dict[int, int]]) -> None:
        """`ask_ends` asks the broker where each partition ends."""
        self._ask_ends = ask_ends
        self._ends = ask_ends()
        self._asked = 0.0
        #: By partition: when it was last heard of, under which menu, and its report.
        self._heard: dict[int, tuple[float, str | None, PartitionReport]] = {}
        self._own: dict[int, _PartitionActivity] = {}
        #: By partition: when it resumed after its last pause, and when it last had events.
        self._active: dict[int, tuple[float, float]] = {}
        self._peers: dict[tuple[int, str], Peers] = {}

    def hear(self, heartbeat: Heartbeat, at: float) -> None:
        heard = {number: (at, heartbeat.menu, report) for number, report in heartbeat.partitions.items()}
        self._heard = self._heard | heard

    def report(self, trigger: Trigger, partitions: list[Partition]) -> dict[int, PartitionReport]:
        """The reports of this worker's partitions. Call it a few times a second, or more."""
        now = time.monotonic()
        menu = trigger.program.menu_hash
        self._peers = {}
        self._own = {each.number: self._own.get(each.number, _PartitionActivity(each.seen, now)) for each in partitions}
        reports = {each.number: self._own[each.number].report(trigger, each, now) for each in partitions}
        self._heard = self._heard | {number: (time.time(), menu, report) for number, report in reports.items()}
        return reports

    def _others(self, number: int, menu: str) -> dict[int, PartitionReport | None]:
        oldest = time.time() - _FORGOTTEN
        heard = {
            other: report if at > oldest and own == menu else None for other, (at, own, report) in self._heard.items()
        }
        return {other: heard.get(other) for other in {*self._ends, *heard} - {number}}

    def _has_just_resumed(self, number: int) -> bool:
        now = time.monotonic()
        resumed, last = self._active.get(number, (now, now))
        if now - last > _PAUSE:
            resumed = now
        self._active[number] = resumed, now
        if now - resumed < _PAUSE and now - self._asked > _RECHECK:
            self._ends = self._ask_ends()
            self._asked = now
            self._peers = {}
        return now - resumed < _PAUSE

    def peers(self, number: int, menu: str, key: str, rate: Rate, at: float) -> Peers:
        """What the other partitions ask of a budget, at a time of its own clock."""
        resumed = self._has_just_resumed(number)
        if resumed or (number, key) not in self._peers:
            others = self._others(number, menu)
            unknown = 0
            ranks = [np.empty(0)]
            shares = [np.empty(0)]
            for other, report in others.items():
                curve = report.budgets.get(key, _NO_DEMAND) if report else None
                behind = report and self._ends.get(other, 0) > report.offset
                may_begin = report and behind and (resumed or not report.started)
                if curve is None or (curve is _NO_DEMAND and may_begin):
                    unknown += 1
                    continue
                # A partition with a backlog may be quiet only because its turn has not come, so its demand stays.
                fading = 1 if behind else math.exp(min(curve.until - at, 0) / memory_of(rate))
                ranks.append(np.array(curve.ranks))
                shares.append(np.array(curve.shares) * fading)
            distinct, totals = tally(np.concatenate(ranks), np.concatenate(shares))
            size = _reach(totals)
            self._peers[number, key] = Peers(distinct[:size], totals[:size], unknown, len(others) + 1)
        return self._peers[number, key]

    def share_of_input(self, number: int, menu: str) -> float:
        """The part of the topic's events that goes to a partition."""
        others = self._others(number, menu)
        own = self._own[number].hz if number in self._own else 0
        if self._has_just_resumed(number) or not own:
            busy = [not each or each.hz > 1 or self._ends.get(other, 0) > each.offset for other, each in others.items()]
            return 1 / (1 + sum(busy))
        return own / (own + sum(each.hz if each and each.started else own for each in others.values()))
