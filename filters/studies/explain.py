"""Why a trigger keeps or rejects one event."""

import ast
import json
from typing import Any

import numpy as np

from ...events.arrow.batch import Batch
from ...events.expressions.compiler.graph import walk
from ...events.formats.json.writer import dump_json, json_values
from ..accounting.weights import OPEN, STRICT, UNKNOWN
from ..admit import selection_of, times_of
from ..evaluation.candidates import Candidates
from ..evaluation.plan import Plan, Plans
from ..stages.clock import Clock
from ..stages.state import State


def explain(plans: Plans, event: Batch, state: State, clock: Clock) -> dict[str, Any]:
    """What would become of an event if it came now. It changes nothing. The plans must take no shortcuts."""
    program, plan = plans.program, plans.of(event.layout)
    values = _values(plan, event)
    candidates = plan.evaluate(event)
    if not program.menu.id:
        candidates.position = state.position
    paths = {}
    for number, (name, trees) in enumerate(program.trees.items()):
        stop, facts = _stop(plan, number, candidates, state, clock)
        conditions = [_condition(plan, values, part) for part in program.cuts[name]]
        inputs = {role: values[tree] for role, tree in trees.items() if role != "when"}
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
        return "unknown", {"cause": plan.compiled.causes(number, candidates.batch)[0]} | facts
    if not candidates.bits[OPEN, number, 0]:
        return "when", facts
    selection = selection_of(plan.program, number, candidates, times_of(candidates, state, clock), clock, np.empty(64))
    for stage in rule.stages:
        facts |= stage.explain(stage.apply(selection, state.of(stage)))
        if not selection.won[0]:
            return stage.name, facts
    return "shadow" if rule.path.shadow else None, facts


def _values(plan: Plan, event: Batch) -> dict[ast.expr, Any]:
    """Of all that is shown, in one go."""
    trees = [tree for own in plan.program.trees.values() for role, tree in own.items() if role != "when"]
    trees += walk([cut for cuts in plan.program.cuts.values() for cut in cuts], _parts)
    trees += [side for tree in trees for side in _sides(plan, tree)]
    arrays = plan.compiled.compute(trees, event)
    return {tree: json.loads(dump_json(json_values(array)))[0] for tree, array in zip(trees, arrays, strict=True)}


def _parts(tree: ast.expr) -> list[ast.expr]:
    return tree.values if isinstance(tree, ast.BoolOp) else [tree.operand] if isinstance(tree, ast.UnaryOp) else []


def _sides(plan: Plan, tree: ast.expr) -> list[ast.expr]:
    sides = [tree.left, *tree.comparators] if isinstance(tree, ast.Compare) else getattr(tree, "args", [])
    sides = [side for side in sides if not isinstance(side, ast.List | ast.Tuple | ast.Starred)]
    return [side for side in sides if not plan.compiled.is_constant(side)]


def _condition(plan: Plan, values: dict[ast.expr, Any], tree: ast.expr) -> dict[str, Any]:
    """A condition's value, with those of the parts directly in it."""
    entry = {"condition": ast.unparse(tree), "value": values[tree]}
    if parts := _parts(tree):
        return entry | {"parts": [_condition(plan, values, part) for part in parts]}
    return entry | {"inputs": {ast.unparse(side): values[side] for side in _sides(plan, tree)}}
