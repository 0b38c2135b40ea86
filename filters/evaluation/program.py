"""A parsed menu with its models in hand: all that can be known before any event is seen."""

import ast
import itertools
import json
import math
from collections.abc import Mapping
from functools import reduce
from operator import or_

import numpy as np
import xxhash

from ...events.errors import Invalid, no_such
from ...events.expressions.logic import EQUAL, GREATER, LESS, OUTCOMES, mirrored
from ...events.expressions.syntax import Use, conjuncts
from ...events.formats.dialect import Dialect
from ...events.kernels.jit import Array
from ...models.model import Model
from ...models.scorer import EXACT, Band
from ..accounting import weights
from ..accounting.counts import Scheme
from ..accounting.kept_columns import RESERVED
from ..menu.schema import Menu
from ..stages.rule import Rule
from ..stages.state import State
from .parsed import ParsedMenu, at


class Program(ParsedMenu):
    def __init__(self, menu: Menu, models: Mapping[str, Model], dialect: Dialect | None = None) -> None:
        """`models` holds a model for each alias of the menu."""
        super().__init__(menu)
        #: For each path, the aliases of the models that it uses.
        self._aliases = {}
        for name, uses in self.uses.items():
            with at(f'path "{name}"'):
                self._aliases[name] = _aliases_in(uses, models)
        used = {*_aliases_in(self.other_uses, models), *itertools.chain(*self._aliases.values())}
        self.models = {alias: model for alias, model in models.items() if alias in used}
        for name in menu.store:
            if f"sieve_{name}" in RESERVED or name.removesuffix("_score") in self.models:
                raise Invalid(f'store: "{name}" would be stored as sieve_{name}, which is taken; rename it')
        self.bands = {alias: self._band(alias) for alias in self.models}
        self.text_hints = reduce(or_, [model.hints for model in self.models.values()], self.hints()).using(dialect)

        pinned = menu.document() | {"models": {alias: model.digest for alias, model in models.items()}}
        self.menu_hash = xxhash.xxh3_64_hexdigest(json.dumps(pinned).encode())
        #: For each path, the conditions of its cut flow.
        self.cuts = {name: conjuncts(trees["when"]) for name, trees in self.trees.items()}
        self.scheme = Scheme(self.menu_hash, tuple(self.paths), sum(len(cuts) - 1 for cuts in self.cuts.values()))

        self.rules = [self._rule(name) for name in self.paths]
        #: Those with a state, each with its number among all.
        self.stateful_rules = [(number, rule) for number, rule in enumerate(self.rules) if rule.stateful]
        self.rule_table = self._rule_table()
        self.state_keys = {stage.key for rule in self.rules for stage in rule.stages if stage.key}
        self.draws = any(rule.draws for rule in self.rules)
        #: Whether a decision depends on the events that came before.
        self.stateful = bool(self.stateful_rules) or (self.draws and not menu.id)
        #: Whether its stages must be told when events arrive.
        self.needs_clock = not menu.time and any(rule.timed for rule in self.rules)
        #: The most that an event costs, roughly, in nanoseconds.
        self.cost = sum(model.cost(self.bands[alias]) for alias, model in self.models.items())
        self.cost += 2 * sum(len(uses) + 1 for uses in self.uses.values())
        self.cost += sum(stage.cost for rule in self.rules for stage in rule.stages)

    def _rule(self, name: str) -> Rule:
        menu, path = self.menu, self.paths[name]
        digests = [self.models[alias].digest for alias in self._aliases[name]]
        return Rule(name, path, menu.seed, json.dumps([path.when, path.rank, menu.define, menu.time, digests]))

    def _rule_table(self) -> Array:
        """The rules as kernels read them."""
        table = np.zeros((len(self.rules), weights.RULE_COLUMNS), np.int64)
        for row, rule in zip(table, self.rules, strict=True):
            row[weights.PRESCALE] = rule.path.prescale
            row[weights.SALT] = rule.salt
            row[weights.STRICT] = rule.path.unknown == "error" and not rule.path.shadow
            row[weights.SHADOW] = rule.path.shadow
            row[weights.NAME_BYTES] = len(rule.name.encode())
            for bit, alias in enumerate(self.models):
                row[weights.MODELS] |= np.int64(alias in self._aliases[rule.name]) << bit
        for place, (number, _) in enumerate(self.stateful_rules, 1):
            table[number, weights.STATEFUL] = place
        return table

    def thresholds(self, state: State) -> dict[str, float | None]:
        """For each path with a threshold, the rank that an event now needs; None while it keeps all."""
        shown = ((rule.name, rule.explain(state)) for _, rule in self.stateful_rules)
        return {name: facts["threshold"] for name, facts in shown if "threshold" in facts}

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


def _aliases_in(uses: list[Use], models: Mapping[str, Model]) -> list[str]:
    return [alias for alias in dict.fromkeys(_alias(use, models) for use in uses) if alias]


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
