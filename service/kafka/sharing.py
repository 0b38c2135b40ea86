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
from .messages import Curve, Demand, Heartbeat
from .partition import Partition

#: What was heard of a partition this many seconds ago is no longer believed.
_FORGOTTEN = 600
#: A budget's sample says little until it covers this many events.
_LEAST_ALLOWANCE = 5
#: After a pause of so many seconds, others may have begun too without having said so; for as long again.
_PAUSE = 1
_SMOOTHING, _RECHECK = 2.0, 0.05


@dataclass
class _Pulse:
    """When a budget last changed, and the usual gap between its changes: by the wall clock, and by its own."""

    budget: Steering
    changed: float
    gap: float = 0
    own_gap: float = 0

    def curve(self, budget: Steering, now: float) -> Curve | None:
        if budget is not self.budget:
            self.gap = max(now - self.changed, self.gap / 2)
            self.own_gap = max(budget.latest - self.budget.latest, self.own_gap / 2)
            self.budget, self.changed = budget, now
        quiet = now - self.changed > max(2 * self.gap, _PAUSE / 4)
        if budget.allowance < _LEAST_ALLOWANCE and not quiet:
            return None
        shares = budget.masses / max(budget.allowance, _LEAST_ALLOWANCE)
        size, until = _reach(shares), budget.latest + 2 * self.own_gap if quiet else math.inf
        return Curve(ranks=budget.ranks[:size].tolist(), shares=shares[:size].tolist(), until=until)


def _reach(shares: Array) -> int:
    """How many entries the whole budget could reach."""
    return int(shares.cumsum().searchsorted(1.0, "right")) + 1


@dataclass
class _Own:
    seen: int
    measured: float
    hz: float = 0
    pulses: dict[str, _Pulse] = field(default_factory=dict)


class Sharing:
    """`hear` may be called from another thread."""

    def __init__(self, ends: Callable[[], dict[int, int]]) -> None:
        """`ends` asks the broker where each partition ends."""
        self._ask, self._ends, self._asked = ends, ends(), 0.0
        #: By partition: when it was last heard of, under which menu, and its demand.
        self._heard: dict[int, tuple[float, str | None, Demand]] = {}
        self._own: dict[int, _Own] = {}
        #: By partition: when it began after its last pause, and when it last asked for peers.
        self._spells: dict[int, tuple[float, float]] = {}
        self._peers: dict[tuple[int, str], Peers] = {}

    def hear(self, heartbeat: Heartbeat, at: float) -> None:
        heard = {number: (at, heartbeat.menu, demand) for number, demand in heartbeat.partitions.items()}
        self._heard = self._heard | heard

    def measure(self, trigger: Trigger, partitions: list[Partition]) -> dict[int, Demand]:
        """The demands of this worker's partitions. Call it a few times a second, or more."""
        now, menu, self._peers = time.monotonic(), trigger.program.menu_hash, {}
        self._own = {each.number: self._own.get(each.number) or _Own(each.seen, now) for each in partitions}
        demands = {each.number: _demand(trigger, each, self._own[each.number], now) for each in partitions}
        self._heard = self._heard | {number: (time.time(), menu, demand) for number, demand in demands.items()}
        return demands

    def _others(self, number: int, menu: str) -> dict[int, Demand | None]:
        heard, oldest = self._heard, time.time() - _FORGOTTEN
        found = {other: heard.get(other) for other in {*self._ends, *heard} - {number}}
        return {
            other: each[2] if each and each[0] > oldest and each[1] == menu else None for other, each in found.items()
        }

    def _is_waking(self, number: int) -> bool:
        now = time.monotonic()
        began, last = self._spells.get(number, (now, now))
        self._spells[number] = (began := now if now - last > _PAUSE else began), now
        if (waking := now - began < _PAUSE) and now - self._asked > _RECHECK:
            self._ends, self._asked, self._peers = self._ask(), now, {}
        return waking

    def peers(self, number: int, menu: str, key: str, rate: Rate, at: float) -> Peers:
        """What the other partitions ask of a budget, at a time of its own clock."""
        if (waking := self._is_waking(number)) or (number, key) not in self._peers:
            others, unknown, ranks, shares = self._others(number, menu), 0, [np.empty(0)], [np.empty(0)]
            for other, demand in others.items():
                curve = demand.budgets.get(key, _NO_DEMAND) if demand else None
                fading = math.exp(min(curve.until - at, 0) / memory_of(rate)) if curve else 0
                behind = demand and self._ends.get(other, 0) > demand.offset
                if curve is None or (behind and fading < 0.5 and (waking or (demand and not demand.started))):
                    unknown += 1
                else:
                    ranks.append(np.array(curve.ranks))
                    shares.append(np.array(curve.shares) * fading)
            distinct, totals = tally(np.concatenate(ranks), np.concatenate(shares))
            self._peers[number, key] = Peers(
                distinct[: (size := _reach(totals))], totals[:size], unknown, len(others) + 1
            )
        return self._peers[number, key]

    def share_of_input(self, number: int, menu: str) -> float:
        """The part of the topic's events that goes to a partition."""
        others, own = self._others(number, menu), self._own[number].hz if number in self._own else 0
        if self._is_waking(number) or not own:
            busy = [not each or each.hz > 1 or self._ends.get(other, 0) > each.offset for other, each in others.items()]
            return 1 / (1 + sum(busy))
        return own / (own + sum(each.hz if each and each.started else own for each in others.values()))


_NO_DEMAND = Curve(ranks=[], shares=[], until=-math.inf)


def _demand(trigger: Trigger, partition: Partition, own: _Own, now: float) -> Demand:
    if (seconds := now - own.measured) > 0:
        own.hz += ((partition.seen - own.seen) / seconds - own.hz) * -math.expm1(-seconds / _SMOOTHING)
        own.seen, own.measured = partition.seen, now
    budgets = {}
    for _, rule in trigger.program.stateful_rules:
        for stage in rule.stages:
            if isinstance(stage, Steered) and stage.timed and (budget := partition.keeper.state.of(stage)):
                budgets[stage.key] = own.pulses.setdefault(stage.key, _Pulse(budget, now)).curve(budget, now)
    return Demand(
        offset=partition.offset, started=partition.caught_up or partition.seen > 0, hz=own.hz, budgets=budgets
    )
