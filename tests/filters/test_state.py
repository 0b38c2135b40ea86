"""A trigger's state through changes of menu, failed commits and restarts."""

import json

import numpy as np
import pyarrow as pa
import pytest
from running import Server, head, stream

import eventsieve as es
from eventsieve.events.arrow.batch import Batch
from eventsieve.filters.runner import Run, Superseded
from eventsieve.filters.stages.clock import Clock
from eventsieve.filters.stages.state import Keeper, State

COOLED = {"once_per": {"key": "card", "within": "1d"}}
OTHER = {"once_per": {"key": "shop", "within": "1d"}}


def payments(*cards):
    return pa.table({"card": cards, "shop": cards, "amount": np.arange(len(cards), dtype=float)})


def test_cooldowns_outlast_an_upload_that_began_under_an_earlier_menu(server, name):
    server.client.activate(name, {"paths": {"old": OTHER}})
    body = stream(payments(*range(100_000)))
    with server.connect() as connection:
        connection.sendall(head(f"/v1/triggers/{name}/events", len(body)) + body[:100])
        server.client.activate(name, {"paths": {"new": COOLED}})
        assert server.client.send(name, payments(1, 2))["kept"] == 2
        connection.sendall(body[100:])
        assert b'"old":100000' in connection.recv(4096)
    assert server.client.send(name, payments(1, 2, 3))["kept"] == 1


def test_state_outlasts_a_disabled_path_a_restart_and_a_rollback(tmp_path):
    paths = {"p": COOLED, "best": {"rank": "amount", "keep": "1%"}}
    with Server(tmp_path) as server:
        server.client.activate("t", {"paths": paths})
        server.client.send("t", payments(*range(5000)))
        threshold = server.client.rates("t")["paths"]["best"]["threshold"]
        server.client.activate("t", {"paths": {"p": COOLED | {"enabled": False}, "other": OTHER}})
        server.client.send("t", payments(1))
    with Server(tmp_path) as server:
        server.client.rollback("t")
        assert server.client.rates("t")["paths"]["best"]["threshold"] == threshold > 4000
        assert server.client.send("t", payments(1, 2, 5000))["paths"] == {"p": 1, "best": 0}


def judge(trigger, keeper, *cards):
    run = Run(trigger.runner)
    result = run.admit(keeper, Clock(0), map(Batch.of, payments(*cards).to_batches()))
    run.settle()
    return result.kept["card"].to_pylist()


def test_a_roll_back_returns_to_the_stored_state_without_the_store():
    trigger, keeper = es.Trigger({"paths": {"p": {"once_per": COOLED["once_per"] | {"capacity": 3}}}}), Keeper()
    judge(trigger, keeper, 1, 2, 3)
    keeper.unsaved()
    keeper.confirm()
    judge(trigger, keeper, 4)
    keeper.unsaved()
    assert judge(trigger, keeper, 4, 5, 1) == [5, 1]
    (late := Run(trigger.runner)).admit(keeper, Clock(0))
    keeper.roll_back()
    with pytest.raises(Superseded):
        late.settle()
    assert keeper.unsaved() is None
    assert judge(trigger, keeper, 1, 2, 3, 4, 5) == [4, 5]


def test_only_the_oldest_of_many_idle_states_are_forgotten():
    keeper = Keeper(State.load(State().dump(), [(f"stage {n}", 0, json.dumps(n)) for n in range(70)]))
    keeper.prune({"stage 0"})
    assert keeper.unsaved()[1] == dict.fromkeys(f"stage {n}" for n in range(1, 6))
    assert len(keeper.state.stages) == 65
