"""A path's rate against the threshold of its rank, or of its last cut."""

import ast
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ...events.arrow.batch import Batch
from ...events.expressions.syntax import conjuncts
from ...events.kernels.jit import Array
from ..evaluation.plan import Plan
from ..stages.steering import tally

_POINTS = 25
_SIGNS = {ast.Gt: 1, ast.GtE: 1, ast.Lt: -1, ast.LtE: -1}


class Sweep(NamedTuple):
    value: ast.expr
    #: 1 if more of the value passes, and else -1.
    sign: int
    #: The conditions that stay as they are.
    others: ast.expr

    @classmethod
    def of(cls, trees: dict[str, ast.expr]) -> "Sweep | None":
        parts = conjuncts(trees["when"])
        if "rank" in trees:
            return cls(trees["rank"], 1, _all_of(parts))
        for part in reversed(parts):
            if isinstance(part, ast.Compare) and (sign := _SIGNS.get(type(part.ops[0]))):
                others = _all_of([other for other in parts if other is not part])
                if _is_number(part.comparators[0]):
                    return cls(part.left, sign, others)
                if _is_number(part.left):
                    return cls(part.comparators[0], -sign, others)
        return None

    def values(self, plan: Plan, batch: Batch) -> Array:
        """NaN for an event that the other conditions do not pass."""
        values, passes = plan.compiled.compute([self.value, self.others], batch)
        numbers = values.cast(pa.int64()) if pa.types.is_temporal(values.type) else values
        return np.where(np.array(passes.fill_null(False)), np.array(numbers.cast(pa.float64(), safe=False)), np.nan)

    def points(self, values: Array, shares: Array) -> list[tuple[float, float]]:
        """Thresholds, each with the sum of the shares of the events that it passes."""
        known = np.isfinite(values)
        distinct, masses = tally(self.sign * values[known], shares[known])
        places = np.arange(len(distinct))
        if len(distinct) > _POINTS:
            places = np.unique(np.geomspace(1, len(distinct), _POINTS).round().astype(int)) - 1
        return list(zip((self.sign * distinct[places]).tolist(), masses.cumsum()[places].tolist(), strict=True))


def _all_of(conditions: list[ast.expr]) -> ast.expr:
    return ast.BoolOp(ast.And(), [ast.Constant(True), *conditions])


def _is_number(tree: ast.expr) -> bool:
    constant = tree.operand if isinstance(tree, ast.UnaryOp) else tree
    return isinstance(constant, ast.Constant) and not isinstance(constant.value, str)
