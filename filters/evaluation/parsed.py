"""A menu with its expressions parsed, and what each path reads."""

import ast
import contextlib
from collections.abc import Iterator

import pyarrow as pa

from ...events.errors import Invalid, SieveError, no_such
from ...events.expressions import syntax
from ...events.expressions.reading import hints_from
from ...events.expressions.syntax import Use
from ...events.formats.hints import Hints
from ..menu.schema import Menu
from ..stages.rule import inputs_of

_MAX_CHAIN = 100


@contextlib.contextmanager
def at(place: str) -> Iterator[None]:
    """Say where in the menu an error arose."""
    try:
        yield
    except SieveError as error:
        raise type(error)(f"{place}: {error}") from None


class ParsedMenu:
    def __init__(self, menu: Menu) -> None:
        self.menu = menu
        self.paths = {name: path for name, path in menu.paths.items() if path.enabled}
        self.definitions: dict[str, ast.expr] = {}
        self._uses: dict[str, tuple[list[Use], int]] = {}
        for name, text in menu.define.items():
            with at(f'definition "{name}"'):
                if name in menu.models:
                    raise Invalid("a model has the same name; rename one")
                self.definitions[name] = syntax.parse(text)
        for name in menu.define:
            self._definition(name, ())
        #: For each path: its expressions by their keys, and the columns and models they use, also through definitions.
        self.trees: dict[str, dict[str, ast.expr]] = {}
        self.uses: dict[str, list[Use]] = {}
        for name, path in menu.paths.items():
            texts = {"when": path.when} | {role: wanted.text for role, wanted in inputs_of(path).items()}
            with at(f'path "{name}"'):
                trees = {key: syntax.parse(text) for key, text in texts.items()}
                if path.enabled:
                    self.trees[name] = trees
                    self.uses[name] = [use for tree in trees.values() for use in self._follow(tree, ())[0]]
        with at("time"):
            self.time = syntax.parse(menu.time) if menu.time else None
        self.other_uses = self._follow(self.time, ())[0] if self.time else []
        for name in menu.store:
            if name not in menu.define:
                raise Invalid(f"store: {no_such('definition', name, menu.define)}")
            self.other_uses = self.other_uses + self._uses[name][0]

    def _definition(self, name: str, chain: tuple[str, ...]) -> tuple[list[Use], int]:
        if name in chain:
            circle = " -> ".join((*chain[chain.index(name) :], name))
            raise Invalid(f'definitions go in a circle: {circle}; write col("{name}") for a column of that name')
        if len(chain) > _MAX_CHAIN:
            raise Invalid("definitions are nested too deeply")
        if name not in self._uses:
            self._uses[name] = self._follow(self.definitions[name], (*chain, name))
        return self._uses[name]

    def _follow(self, tree: ast.expr, chain: tuple[str, ...]) -> tuple[list[Use], int]:
        """What an expression uses, and how deep it is with its definitions written out."""
        found: list[Use] = []
        deepest = 0
        for use in syntax.names(tree):
            uses, depth = self._definition(use[0].id, chain) if use[0].id in self.definitions else ([use], 0)
            found, deepest = found + uses, max(deepest, depth)
        if (depth := deepest + syntax.depth(tree)) > _MAX_CHAIN:
            raise Invalid("definitions are nested too deeply")
        return list(dict.fromkeys(found)), depth

    def every_use(self) -> list[Use]:
        return [use for uses in self.uses.values() for use in uses] + self.other_uses

    def hints(self) -> Hints:
        """How to read text for this menu, apart from its models' features."""
        menu = self.menu
        declared = {name: pa.type_for_alias(kind) for name, kind in menu.types.items()}
        keys = {syntax.column_name(tree) for tree in self.key_trees() if isinstance(tree, ast.Name)}
        own = Hints(needed=frozenset(menu.id), ids=frozenset(menu.id) | keys, declared=declared)
        read = hints_from(use for use in self.every_use() if use[0].id not in menu.models)
        return own | read | Hints.for_numbers([menu.weight] if menu.weight else [])

    def key_trees(self) -> list[ast.expr]:
        """The expressions by which stages tell entities apart."""
        return [
            self.trees[name][role]
            for name, path in self.paths.items()
            for role, wanted in inputs_of(path).items()
            if wanted.sort == "word"
        ]
