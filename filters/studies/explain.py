"""Why a trigger keeps or rejects one event."""

import ast
import json
import math
from typing import Any

import numpy as np

from ...events.arrow.batch import Batch
from ...events.expressions.access import Record
from ...events.expressions.nodes import Literal
from ...events.expressions.results import as_arrow
from ...events.expressions.syntax import conjuncts
from ...events.expressions.values import TRUE, UNKNOWN, Frame
from ...events.formats.json.writer import dump_json, json_values
from ..accounting.counts import PER_PATH, SUPPRESSED, TOTALS
from ..accounting.kept_columns import PATHS
from ..admit import Decisions, admit
from ..menu.plan import Plan
from ..menu.program import STAGED, Program
from ..stages.state import Clock, State


def explain(program: Program, event: Batch, state: State, clock: Clock) -> dict[str, Any]:
    """What would become of an event if it came now. It changes nothing."""
    plan = Plan(program, event.layout, shortcuts=False)
    candidates = plan.evaluate(event)
    decisions, after = admit(candidates, state, clock)
    paths: dict[str, dict[str, Any]] = {}
    for number, (name, trees) in enumerate(program.trees.items()):
        rule, stop = program.rules[number], _stage(decisions, number)
        conditions = [_condition(plan, candidates.frame, part) for part in conjuncts(trees["when"])]
        paths[name] = {"kept": stop is None, "stopped_at": stop, "conditions": conditions}
        if stop == "unknown" and plan.conditions[number].unknown(candidates.frame, None)[0]:
            paths[name]["cause"] = plan.conditions[number].causes(candidates.frame, np.zeros(1, np.int64))[0]
        if "rank" in trees:
            threshold = budget.threshold if (budget := after.budgets.get(rule.budget_key)) else -math.inf
            paths[name]["rank"] = _value(plan, candidates.frame, trees["rank"])
            paths[name]["threshold"] = threshold if math.isfinite(threshold) else None
    models = {alias: model.explain(event) for alias, model in program.models.items()}
    return {"kept": bool(len(decisions.kept)), "error": bool(len(decisions.errors)), "paths": paths, "models": models}


def _stage(decisions: Decisions, number: int) -> str | None:
    """Where a path stopped the event; None if it kept it."""
    program, truth = decisions.candidates.plan.program, decisions.candidates.truth[number, 0]
    rule, staged = program.rules[number], int(program.table[number, STAGED])
    if truth != TRUE:
        return "unknown" if truth == UNKNOWN else "when"
    if len(decisions.kept) and decisions.verdicts[0, PATHS + number]:
        return None
    if not staged:
        return "prescale"
    if (factor := decisions.factors[staged - 1, 0]) == 0:
        return "once_per" if decisions.counts[TOTALS + PER_PATH * number + SUPPRESSED] else "rank"
    drawing = {"rank": rule.keep, "prescale": rule.path.prescale > 1, "max_rate": rule.cap}
    return "shadow" if factor > 0 else " or ".join(stage for stage, present in drawing.items() if present)


def _value(plan: Plan, frame: Frame, tree: ast.expr) -> Any:
    node = plan.bind(tree)
    if isinstance(node, Record):
        return None
    return json.loads(dump_json(json_values(as_arrow(node, frame, None))))[0]


def _condition(plan: Plan, frame: Frame, tree: ast.expr) -> dict[str, Any]:
    """A condition's value, with those of the parts directly in it."""
    entry = {"condition": ast.unparse(tree), "value": _value(plan, frame, tree)}
    if isinstance(tree, ast.BoolOp | ast.UnaryOp):
        parts = tree.values if isinstance(tree, ast.BoolOp) else [tree.operand]
        return entry | {"parts": [_condition(plan, frame, part) for part in parts]}
    sides = [tree.left, *tree.comparators] if isinstance(tree, ast.Compare) else getattr(tree, "args", [])
    shown = [side for side in sides if not isinstance(side, ast.List) and not isinstance(plan.bind(side), Literal)]
    return entry | {"inputs": {ast.unparse(side): _value(plan, frame, side) for side in shown}}
