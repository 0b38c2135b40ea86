"""A recipe: the options that shape one fit, with none left open."""

from typing import Any, NamedTuple

from ..options import TAKEN_BY, Options


class Recipe(NamedTuple):
    kind: str
    scale: str
    degree: int
    C: float
    k: int
    vote: str
    #: None for no projection before kNN; for pca and ica, for the fit to decide.
    components: int | None

    @classmethod
    def plainest(cls, options: Options, events: int, kind: str | None = None) -> "Recipe":
        """With a default for each open option."""
        kind = kind or ("logistic" if options.kind == "auto" else options.kind)
        return cls(
            kind,
            options.scale or "standard",
            (options.degree or 1) if kind in TAKEN_BY["degree"] else 1,
            options.C or (1e6 if kind == "linear" else 1.0),
            options.k or min({"kmeans": 8, "mixture": 4}.get(kind, 15), events),
            options.vote,
            options.components if kind in TAKEN_BY["components"] else None,
        )

    def described(self) -> dict[str, Any]:
        """The options that its kind takes."""
        return {name: value for name, value in self._asdict().items() if self.kind in TAKEN_BY.get(name, [self.kind])}
