"""A menu with its expressions parsed and its models in hand: all that can be known before any event is seen."""

import ast
import contextlib
import json
import math
from collections.abc import Iterator, Mapping

import numpy as np
import pyarrow as pa
import xxhash

from ..events.errors import Invalid, SieveError, no_such
from ..events.expressions import syntax
from ..events.expressions.comparisons import EQUAL, GREATER, LESS, OUTCOMES, mirrored
from ..events.hints import Hints
from ..models.model import Model
from ..models.scorer import EXACT, Band
from .legend import Legend
from .menu import Menu

_MAX_CHAIN = 100
Reference = tuple[ast.Name | ast.Attribute, ast.AST | None]


@contextlib.contextmanager
def at(place: str) -> Iterator[None]:
    """Say where in the menu an error arose."""
    try:
        yield
    except SieveError as error:
        raise type(error)(f"{place}: {error}") from None


class Expressions:
    """The parsed expressions of a menu."""

    def __init__(self, menu: Menu) -> None:
        self.menu = menu
        self.definitions: dict[str, ast.expr] = {}
        self.conditions: dict[str, ast.expr] = {}
        self._reads: dict[str, tuple[list[Reference], int]] = {}
        for name, text in menu.define.items():
            with at(f'definition "{name}"'):
                if name in menu.models:
                    raise Invalid("a model has the same name; rename one")
                self.definitions[name] = syntax.parse(text)
        for name in menu.define:
            self._definition(name, ())
        #: For each path, the columns and model outputs that it reads, also through definitions.
        self.reads: dict[str, list[Reference]] = {}
        for name, path in menu.paths.items():
            with at(f'path "{name}"'):
                self.conditions[name] = syntax.parse(path.when)
                self.reads[name], _ = self._follow(self.conditions[name], ())

    def is_definition(self, node: ast.AST) -> bool:
        return type(node) is ast.Name and node.id in self.definitions

    def _definition(self, name: str, chain: tuple[str, ...]) -> tuple[list[Reference], int]:
        if name in chain:
            circle = " -> ".join((*chain[chain.index(name) :], name))
            raise Invalid(f'definitions go in a circle: {circle}; write col("{name}") for a column of that name')
        if len(chain) > _MAX_CHAIN:
            raise Invalid("definitions are nested too deeply")
        if name not in self._reads:
            self._reads[name] = self._follow(self.definitions[name], (*chain, name))
        return self._reads[name]

    def _follow(self, tree: ast.expr, chain: tuple[str, ...]) -> tuple[list[Reference], int]:
        """What an expression reads, and how deep it is with its definitions written out."""
        found: list[Reference] = []
        deepest = 0
        for node, parent in syntax.references(tree):
            if isinstance(node, ast.Name) and self.is_definition(node):
                reads, depth = self._definition(node.id, chain)
                found, deepest = found + reads, max(deepest, depth)
            else:
                found.append((node, parent))
        if (depth := deepest + syntax.depth(tree)) > _MAX_CHAIN:
            raise Invalid("definitions are nested too deeply")
        return list(dict.fromkeys(found)), depth

    def everything_read(self) -> Iterator[Reference]:
        return (reference for reads in self.reads.values() for reference in reads)

    def hints(self, features: frozenset[str]) -> Hints:
        """How to read text for this menu, given the features of its models."""
        needed, numbers, texts = set(self.menu.id), set(features), set()
        if self.menu.weight:
            numbers.add(self.menu.weight)
        for node, parent in self.everything_read():
            if isinstance(node, ast.Name):
                needed.add(node.id)
                sides = [parent.left, *parent.comparators] if isinstance(parent, ast.Compare) else []
                if any(isinstance(side, ast.Constant) and isinstance(side.value, str) for side in sides):
                    texts.add(node.id)
                elif parent and not (sides and all(isinstance(side, ast.Name | ast.Attribute) for side in sides)):
                    numbers.add(node.id)
        declared = {name: pa.type_for_alias(kind) for name, kind in self.menu.types.items()}
        return Hints(
            frozenset(needed | numbers), frozenset(numbers), frozenset(texts), frozenset(self.menu.id), declared
        )


class Program(Expressions):
    def __init__(self, menu: Menu, models: Mapping[str, Model]) -> None:
        """`models` holds a model for each alias of the menu."""
        super().__init__(menu)
        #: For each model that some path uses, the numbers of those paths.
        self.users: dict[str, list[int]] = {}
        for number, (name, reads) in enumerate(self.reads.items()):
            with at(f'path "{name}"'):
                for alias in dict.fromkeys(_alias(node, models) for node, _ in reads):
                    if alias:
                        self.users.setdefault(alias, []).append(number)
        self.models = {alias: model for alias, model in models.items() if alias in self.users}
        self.bands = {alias: self._band(alias) for alias in self.models}
        #: The most that an event costs, roughly, in nanoseconds.
        self.cost = sum(model.cost(self.bands[alias]) for alias, model in self.models.items())
        self.cost += 2 * sum(len(reads) + 1 for reads in self.reads.values())
        self.text_hints = self.hints(frozenset(name for model in self.models.values() for name in model.features.names))

        pinned = menu.document() | {"models": {alias: model.digest for alias, model in models.items()}}
        digest = xxhash.xxh3_64_hexdigest(json.dumps(pinned).encode())
        self.legend = Legend(digest, tuple(menu.paths), tuple(self.models))
        #: For each path: its prescale, the salt of its draws, and whether undecided events go to the error stream.
        self.rules = np.array(
            [
                (path.prescale, xxhash.xxh3_64_intdigest(f"{menu.seed}/{name}".encode()), path.unknown == "error")
                for name, path in menu.paths.items()
            ],
            np.uint64,
        )
        self.prescaled = any(path.prescale > 1 for path in menu.paths.values())
        #: Whether a decision depends on the events that came before.
        self.stateful = self.prescaled and not menu.id

    def _band(self, alias: str) -> Band:
        """The scores that matter, if every use of a model asks whether its score is above, or below, a constant."""
        floors, ceilings = [], []
        for node, parent in self.everything_read():
            match node:
                case ast.Attribute(value=ast.Name(id=name), attr=field) if name == alias:
                    if field != "score" or not (test := _threshold(node, parent)):
                        return EXACT
                    outcomes, bound = test
                    if outcomes & GREATER:
                        floors.append(bound if outcomes & EQUAL else math.nextafter(bound, math.inf))
                    else:
                        ceilings.append(bound if outcomes & EQUAL else math.nextafter(bound, -math.inf))
        return EXACT if floors and ceilings else Band(low=min(floors)) if floors else Band(high=max(ceilings))


def _threshold(node: ast.AST, parent: ast.AST | None) -> tuple[int, float] | None:
    """The operator and the constant, if `parent` orders `node` against one."""
    match parent:
        case ast.Compare(left=left, ops=[op], comparators=[right]):
            outcomes, other = (OUTCOMES[type(op)], right) if left is node else (mirrored(OUTCOMES[type(op)]), left)
            ordering = bool(outcomes & LESS) != bool(outcomes & GREATER)
            if (
                ordering
                and isinstance(other, ast.Constant)
                and isinstance(other.value, int | float)
                and other.value <= 1
            ):
                return outcomes, float(other.value)
    return None


def _alias(node: ast.Name | ast.Attribute, models: Mapping[str, Model]) -> str | None:
    """The model whose output a node reads, if any."""
    match node:
        case ast.Attribute(value=ast.Name(id=alias), attr=field):
            if alias not in models:
                raise Invalid(f"{no_such('model', alias, models)}" + ("" if models else "; list it under `models`"))
            if field not in models[alias].outputs.names:
                raise Invalid(f'model "{alias}" has {no_such("output", field, models[alias].outputs.names)}')
            return alias
        case ast.Name(id=name) if type(node) is ast.Name and name in models:
            raise Invalid(f'"{name}" is a model; write {name}.score, or col("{name}") for a column of that name')
    return None
