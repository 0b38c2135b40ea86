"""Why a trigger keeps or rejects one event."""

import ast
import json
from typing import Any

import numpy as np

from ...events.arrow.batch import Batch
from ...events.formats.json.writer import dump_json, json_values
from ..accounting.weights import OPEN, STRICT, UNKNOWN
from ..admit import selection_of, times_of
from ..evaluation.candidates import Candidates
from ..evaluation.plan import Plan
from ..evaluation.program import Program
from ..stages.clock import Clock
from ..stages.state import State


def explain(program: Program, event: Batch, state: State, clock: Clock) -> dict[str, Any]:
    """What would become of an event if it came now. It changes nothing."""
    plan = Plan(program, event.layout, shortcuts=False)
    candidates = plan.evaluate(event)
    if not program.menu.id:
        candidates.position = state.position
    paths = {}
    for number, (name, trees) in enumerate(program.trees.items()):
        stop, facts = _stop(plan, number, candidates, state, clock)
        conditions = [_condition(plan, event, part) for part in program.cuts[name]]
        inputs = {role: _value(plan, event, tree) for role, tree in trees.items() if role != "when"}
        paths[name] = {"kept": stop is None, "stopped_at": stop, "conditions": conditions} | inputs | facts
    return {
        "kept": any(path["kept"] for path in paths.values()),
        "error": bool(candidates.bits[UNKNOWN, :, 0] @ program.rule_table[:, STRICT]),
        "paths": paths,
        "models": {alias: model.explain(event) for alias, model in program.models.items()},
    }


def _stop(
    plan: Plan, number: int, candidates: Candidates, state: State, clock: Clock
) -> tuple[str | None, dict[str, Any]]:
    """Where a path stops the event, None if it keeps it; and what else there is to say."""
    rule = plan.program.rules[number]
    facts = rule.explain(state)
    if candidates.bits[UNKNOWN, number, 0]:
        return "unknown", {"cause": plan.causes(number, candidates.batch)[0]} | facts
    if not candidates.bits[OPEN, number, 0]:
        return "when", facts
    selection = selection_of(plan.program, number, candidates, times_of(candidates, state, clock), clock, np.empty(64))
    for stage in rule.stages:
        facts |= stage.explain(stage.apply(selection, state.of(stage)))
        if not selection.won[0]:
            return stage.name, facts
    return "shadow" if rule.path.shadow else None, facts


def _value(plan: Plan, event: Batch, tree: ast.expr) -> Any:
    values = plan.compute(tree, event)
    return None if values is None else json.loads(dump_json(json_values(values)))[0]


def _condition(plan: Plan, event: Batch, tree: ast.expr) -> dict[str, Any]:
    """A condition's value, with those of the parts directly in it."""
    entry = {"condition": ast.unparse(tree), "value": _value(plan, event, tree)}
    if isinstance(tree, ast.BoolOp | ast.UnaryOp):
        parts = tree.values if isinstance(tree, ast.BoolOp) else [tree.operand]
        return entry | {"parts": [_condition(plan, event, part) for part in parts]}
    sides = [tree.left, *tree.comparators] if isinstance(tree, ast.Compare) else getattr(tree, "args", [])
    shown = [side for side in sides if not isinstance(side, ast.List) and not plan.is_constant(side)]
    return entry | {"inputs": {ast.unparse(side): _value(plan, event, side) for side in shown}}
