"""Admit: the stages that depend on the events before. It takes a state and returns the next."""

import math

from ..events.arrow.arrays import pooled
from ..events.kernels.jit import Array
from .accounting.weights import OPEN, WON
from .evaluation.candidates import Candidates
from .evaluation.program import Program
from .stages.clock import Clock, Times
from .stages.draws import Draws
from .stages.stage import Selection
from .stages.state import State


def admit(program: Program, candidates: Candidates, state: State, clock: Clock) -> State:
    after = state.after(candidates.batch.rows, clock)
    if not program.menu.id:
        candidates.position = state.position
    if not program.stateful_rules:
        return after
    times = times_of(candidates, state, clock)
    passed = candidates.counts.by_path("passed").tolist()
    candidates.chances = pooled(float, len(program.stateful_rules), 64 * candidates.bits.shape[2])
    stages = dict(state.stages)
    for place, (number, rule) in enumerate(program.stateful_rules):
        selection = selection_of(program, number, candidates, times, clock, candidates.chances[place])
        if not passed[number]:
            continue
        for stage in rule.stages:
            own = stage.apply(selection, state.of(stage))
            if stage.key and own is not None:
                stages[stage.key] = own
        if not selection.weighted:
            selection.chances[:] = 1
        if selection.suppressed:
            candidates.counts.by_path("suppressed")[number] = selection.suppressed
    return State(*after[:4], stages)


def times_of(candidates: Candidates, state: State, clock: Clock) -> Times:
    start = state.start(clock)
    if clock.input_rate:
        return Times(candidates.seconds, start, start, clock.input_rate)
    return Times(candidates.seconds, start, state.time_at(clock), math.inf)


def selection_of(
    program: Program, number: int, candidates: Candidates, times: Times, clock: Clock, chances: Array
) -> Selection:
    """A path's events as they enter its stages."""
    open_, won = candidates.bits[OPEN, number], candidates.bits[WON, number]
    won[:] = open_
    draws = Draws(candidates.keys, candidates.position, program.rules[number].salt)
    return Selection(open_, won, chances, candidates.inputs.get(number, {}), times, draws, clock)
