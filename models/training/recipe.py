"""A recipe: a kind, and a value for each of its options."""

from typing import Any, NamedTuple

from ..kinds.kind import Kind
from ..options import Options


class Recipe(NamedTuple):
    kind: type[Kind]
    options: dict[str, Any]

    @classmethod
    def default(cls, kind: type[Kind], given: Options, events: int) -> "Recipe":
        """With the kind's default for each option that is not given."""
        options = {option.name: option.default for option in kind.options}
        if "k" in options:
            options["k"] = min(options["k"], events)
        return cls(kind, options | given.model_dump(include=set(options), exclude_none=True))

    @property
    def scale(self) -> str:
        return str(self.options.get("scale", "none"))

    @property
    def degree(self) -> int:
        return int(self.options.get("degree", 1))

    def changed(self, **options: Any) -> "Recipe":
        return Recipe(self.kind, self.options | options)

    def described(self) -> dict[str, Any]:
        return {"kind": self.kind.kind} | self.options
