"""Training options. The query string, the command line and Python all take these names."""

from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import ConfigDict, Field, create_model, field_validator, model_validator

from ..events.formats.dialect import Dialect
from ..events.formats.hints import Hints
from .kinds.kind import Kind, Option
from .kinds.registry import KINDS, names_for
from .scorer import Task

#: In place of a kind: compare all the classifiers.
AUTO = "auto"
_DECLARED = [(name, option) for name, kind in KINDS.items() for option in kind.options]
#: The kinds that take each option, for all options that depend on the kind.
TAKEN_BY = {option.name: [name for name, own in _DECLARED if own.name == option.name] for _, option in _DECLARED}
TAKEN_BY["balance"] = names_for("classification")


def _field(name: str) -> Any:
    """An option's type and field. It defaults to None where the kind or a search decides."""
    declared: list[Option] = [option for _, option in _DECLARED if option.name == name]
    first = declared[0]
    searched = any(option.grid for option in declared)
    fixed = not searched and all(option.default == first.default for option in declared)
    kinds = "" if len(declared) == len(KINDS) else f" For {', '.join(TAKEN_BY[name])}."
    default = " Default: chosen by validation." if searched else ""
    return first.type | None, Field(first.default if fixed else None, description=first.help + kinds + default)


if TYPE_CHECKING:
    _KindOptions = Dialect
else:
    _KindOptions = create_model("KindOptions", __base__=Dialect, **{own.name: _field(own.name) for _, own in _DECLARED})
_KindName: Any = Literal[(*KINDS, AUTO)]


class Options(_KindOptions):
    model_config = ConfigDict(allow_inf_nan=False)

    kind: _KindName = Field(
        next(iter(KINDS)), description=f"One of {', '.join(KINDS)}; or auto, to compare classifiers."
    )
    label: str | None = Field(None, description="The column with each event's class, or a regression's target.")
    positive: str | None = Field(None, description="The class whose probability is the score.")
    features: list[str] = Field([], description="Columns or expressions. Default: every usable column but ids.")
    exclude: list[str] = Field([], description="Columns to leave out of the default features.")
    categorical: list[str] = Field([], description="Columns whose numbers are categories.")
    weight: str | None = Field(None, description="The column with each event's weight.")
    balance: bool = Field(False, description="Give every class the same total weight in the fit.")
    missing: list[float] = Field([], max_length=8, description="Values that stand for a gap, such as -999.")
    impute: Literal["median", "low-rank"] = Field("median", description="How gaps are filled: median or low-rank.")
    cv: Annotated[int, Field(ge=0, le=100)] | Literal["holdout", "loo"] = Field(
        5, description="Validation: a number of folds, holdout, loo (leave one out), or 0 for none."
    )
    group: str | None = Field(None, description="A column; events that share its value stay in one fold.")
    time: str | None = Field(None, description="A column; events are validated only on models of earlier ones.")
    time_limit: float = Field(30, gt=0, description="The seconds after which no more options are tried.")
    seed: int = Field(0, ge=0, lt=2**32, description="Decides the folds, and the order that settles kNN ties.")

    @property
    def kinds(self) -> list[type[Kind]]:
        """The kind, or all that `auto` compares."""
        return [KINDS[name] for name in (names_for("classification") if self.kind == AUTO else [self.kind])]

    @property
    def task(self) -> Task | None:
        return self.kinds[0].task

    @property
    def only_neighbours(self) -> bool:
        return all(kind.uses_neighbours for kind in self.kinds)

    def open(self, kind: type[Kind]) -> dict[str, Option]:
        """A kind's options that are left to a search."""
        return {option.name: option for option in kind.options if option.grid and getattr(self, option.name) is None}

    @field_validator("positive", mode="before")
    @classmethod
    def _as_text(cls, value: Any) -> Any:
        return None if value is None else str(value)

    @field_validator("features", "exclude", "categorical", "missing", mode="before")
    @classmethod
    def _as_list(cls, value: Any) -> Any:
        return [value] if isinstance(value, str | int | float) else value

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.cv == 1:
            raise ValueError("cv must be 0, for no validation, or at least 2")
        if self.label is None and self.task != "unsupervised":
            *others, last = names_for("unsupervised")
            raise ValueError(f"kind={self.kind} needs a label; without one, choose {', '.join(others)} or {last}")
        if self.positive is not None and (self.label is None or self.task == "regression"):
            raise ValueError("positive names a class of the label, and there are no classes")
        if sum([self.group is not None, self.time is not None, self.cv == "loo"]) > 1:
            raise ValueError("choose one of group, time and cv=loo")
        for name, kinds in TAKEN_BY.items():
            taken = any(kind.kind in kinds for kind in self.kinds)
            if not taken and getattr(self, name) != Options.model_fields[name].default:
                raise ValueError(f"{name} applies only to kind={' or '.join(kinds)}")
        return self

    def hints(self) -> Hints:
        """How to read text to train on."""
        named = [self.label, self.weight, self.group, self.time, *self.features, *self.exclude]
        return Hints(
            numbers=frozenset(filter(None, [self.weight, self.label if self.task == "regression" else None])),
            texts=frozenset(self.categorical),
            named=frozenset(filter(None, named)),
            dialect=Dialect(delimiter=self.delimiter, decimal=self.decimal, header=self.header),
        )
