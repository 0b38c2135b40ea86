"""What a partition takes its peers to ask of a budget."""

import itertools
import time
from types import SimpleNamespace

import pytest

import eventsieve as es
from eventsieve.service.kafka import sharing
from eventsieve.service.kafka.notes import Heartbeat, PartitionReport, RankCurve


@pytest.mark.parametrize(("offset", "spends", "share"), [(10, True, 0.5), (100, True, 0), (10, False, 0)])
def test_a_quiet_peer_keeps_its_part_of_a_budget_while_it_has_a_backlog(monkeypatch, offset, spends, share):
    monkeypatch.setattr(sharing, "time", SimpleNamespace(time=time.time, monotonic=itertools.count(0, 0.5).__next__))
    trigger = es.Trigger({"time": "t", "paths": {"best": {"rank": "x", "keep": "100/s"}}})
    (stage,) = [stage for stage in trigger.program.rules[0].stages if stage.key]
    budgets = {stage.key: RankCurve(ranks=[2.0], shares=[0.5], until=15)} if spends else {}
    report = PartitionReport(offset=offset, started=True, hz=0, budgets=budgets)
    shared = sharing.BudgetSharing(lambda: {0: 100, 1: 100})
    shared.hear(Heartbeat(worker="w", topic="t", menu="m", fault=None, partitions={1: report}), time.time())
    for _ in range(6):  # Longer than the pause after which a partition counts as having just resumed.
        shared.report(trigger, [])
        peers = shared.peers(0, "m", stage.key, stage.rate, 1000)
    assert peers.unknown == 0
    assert peers.shares.sum() == pytest.approx(share)
