"""A parsed menu with its models in hand: all that can be known before any event is seen."""

import ast
import json
import math
from collections.abc import Mapping
from functools import reduce
from operator import or_

import numpy as np
import xxhash

from ...events.errors import Invalid, no_such
from ...events.expressions.comparisons import EQUAL, GREATER, LESS, OUTCOMES, mirrored
from ...events.expressions.reading import Use
from ...events.expressions.syntax import conjuncts
from ...events.formats.dialect import Dialect
from ...models.model import Model
from ...models.scorer import EXACT, Band
from ..accounting.counts import Scheme
from ..accounting.kept_columns import RESERVED, Legend
from ..rules import Rule
from .parsed import ParsedMenu, at
from .schema import Menu

# The columns of `Program.table`. STAGED is 1 more than a staged path's place among those, and else 0.
PRESCALE, SALT, STRICT, STAGED, SHADOW = range(5)


class Program(ParsedMenu):
    def __init__(self, menu: Menu, models: Mapping[str, Model], dialect: Dialect | None = None) -> None:
        """`models` holds a model for each alias of the menu."""
        super().__init__(menu)
        #: For each model in use, the numbers of the paths that use it.
        self.users: dict[str, list[int]] = {alias: [] for use in self.other_uses if (alias := _alias(use, models))}
        self.rules: list[Rule] = []
        for number, (name, uses) in enumerate(self.uses.items()):
            with at(f'path "{name}"'):
                aliases = [alias for alias in dict.fromkeys(_alias(use, models) for use in uses) if alias]
            for alias in aliases:
                self.users.setdefault(alias, []).append(number)
            path = self.paths[name]
            meaning = json.dumps(
                [path.when, path.rank, menu.define, menu.time, [models[alias].digest for alias in aliases]]
            )
            self.rules.append(Rule(name, path, menu.seed, meaning))
        self.models = {alias: model for alias, model in models.items() if alias in self.users}
        for name in menu.store:
            if f"sieve_{name}" in RESERVED or name.removesuffix("_score") in self.models:
                raise Invalid(f'store: "{name}" would be stored as sieve_{name}, which is taken; rename it')
        self.bands = {alias: self._band(alias) for alias in self.models}
        #: The most that an event costs, roughly, in nanoseconds.
        self.cost = sum(model.cost(self.bands[alias]) for alias, model in self.models.items())
        self.cost += 2 * sum(len(uses) + 1 for uses in self.uses.values())
        self.cost += sum(20 * rule.staged + 400 * bool(rule.path.once_per) for rule in self.rules)
        self.text_hints = reduce(or_, [model.hints for model in self.models.values()], self.hints()).using(dialect)

        pinned = menu.document() | {"models": {alias: model.digest for alias, model in models.items()}}
        self.legend = Legend(
            xxhash.xxh3_64_hexdigest(json.dumps(pinned).encode()), tuple(self.paths), tuple(self.models)
        )
        #: For each path, the conditions of its cut flow.
        self.cuts = {name: conjuncts(trees["when"]) for name, trees in self.trees.items()}
        self.scheme = Scheme(self.legend.menu, self.legend.paths, sum(len(cuts) - 1 for cuts in self.cuts.values()))
        self.staged = [(number, rule) for number, rule in enumerate(self.rules) if rule.staged]
        places = {number: place for place, (number, _) in enumerate(self.staged, 1)}
        rows = [
            (
                rule.path.prescale,
                rule.salt,
                rule.path.unknown == "error" and not rule.path.shadow,
                places.get(number, 0),
                rule.path.shadow,
            )
            for number, rule in enumerate(self.rules)
        ]
        #: The rules as kernels read them.
        self.table = np.array(rows, np.uint64).reshape(-1, SHADOW + 1)
        self.drawing = np.array([rule.draws for rule in self.rules], bool)
        self.draws = bool(self.drawing.any())
        #: Whether a decision depends on the events that came before.
        self.stateful = (self.draws and not menu.id) or any(rule.remembers for rule in self.rules)

    def _band(self, alias: str) -> Band:
        """The scores that matter, if every use of a model asks whether its score is above, or below, a constant."""
        floors, ceilings = [], []
        for name, parents in self.every_use():
            match parents:
                case _ if name.id != alias:
                    pass
                case [ast.Attribute(attr="score") as score, around] if test := _threshold(score, around):
                    outcomes, bound = test
                    if outcomes & GREATER:
                        floors.append(bound if outcomes & EQUAL else math.nextafter(bound, math.inf))
                    else:
                        ceilings.append(bound if outcomes & EQUAL else math.nextafter(bound, -math.inf))
                case _:
                    return EXACT
        return EXACT if floors and ceilings else Band(low=min(floors)) if floors else Band(high=max(ceilings))


def _threshold(node: ast.AST, parent: ast.AST) -> tuple[int, float] | None:
    """The operator and the constant, if `parent` orders `node` against one."""
    match parent:
        case ast.Compare(left=left, ops=[op], comparators=[right]) if type(op) in OUTCOMES:
            outcomes, other = (OUTCOMES[type(op)], right) if left is node else (mirrored(OUTCOMES[type(op)]), left)
            ordering = bool(outcomes & LESS) != bool(outcomes & GREATER)
            if (
                ordering
                and isinstance(other, ast.Constant)
                and isinstance(other.value, int | float)
                and other.value <= 2**53
            ):
                return outcomes, float(other.value)
    return None


def _alias(use: Use, models: Mapping[str, Model]) -> str | None:
    """The model whose output is used, if it is one."""
    name, parents = use[0].id, use[1]
    field = parents[0].attr if parents and isinstance(parents[0], ast.Attribute) else None
    if name not in models:
        if (
            field == "score" and name.isidentifier()
        ):  # More likely a slip than a struct, and best caught before any event comes.
            raise Invalid(
                f'{no_such("model", name, models)}; list it under `models`, or write col("{name}").score for a struct'
            )
        return None
    if field is None:
        raise Invalid(f'"{name}" is a model; write {name}.score, or col("{name}") for a column of that name')
    if field not in models[name].outputs.names:
        raise Invalid(f'model "{name}" has {no_such("output", field, models[name].outputs.names)}')
    return name
