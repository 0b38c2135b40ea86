"""Training options. The query string, the command line and Python all take these names."""

from typing import Annotated, Any, Literal, Self

from pydantic import ConfigDict, Field, field_validator, model_validator

from ..events.formats.dialect import Dialect
from ..events.formats.hints import Hints

Kind = Literal["logistic", "knn", "auto", "linear", "knn-distance", "pca", "ica", "kmeans", "mixture"]
CLASSIFIERS = ("logistic", "knn", "auto")
#: The kinds that take an option, where not all do.
TAKEN_BY = {
    "k": ("knn", "knn-distance", "kmeans", "mixture", "auto"),
    "vote": ("knn", "auto"),
    "C": ("logistic", "linear", "auto"),
    "degree": ("logistic", "linear", "auto"),
    "components": ("knn", "knn-distance", "pca", "ica", "auto"),
    "balance": CLASSIFIERS,
}


class Options(Dialect):
    model_config = ConfigDict(allow_inf_nan=False)

    kind: Kind = Field("logistic", description="The family of the model; auto compares logistic and knn.")
    label: str | None = Field(None, description="The column with each event's class, or for linear its target.")
    positive: str | None = Field(None, description="The class whose probability is the score.")
    features: list[str] = Field([], description="Columns or expressions. Default: every usable column but ids.")
    exclude: list[str] = Field([], description="Columns to leave out of the default features.")
    categorical: list[str] = Field([], description="Columns whose numbers are categories.")
    weight: str | None = Field(None, description="The column with each event's weight.")
    balance: bool = Field(False, description="Give every class the same total weight in the fit.")
    missing: list[float] = Field([], max_length=8, description="Values that stand for a gap, such as -999.")
    impute: Literal["median", "low-rank"] = Field("median", description="How gaps are filled.")
    scale: Literal["standard", "quantile", "none"] | None = Field(None, description="Default: chosen by validation.")
    degree: int | None = Field(None, ge=1, le=9, description="The polynomial's degree. Default: chosen by validation.")
    C: float | None = Field(None, gt=0, description="The inverse of the L2 penalty. Default: chosen by validation.")
    k: int | None = Field(None, ge=1, le=1024, description="Neighbours or clusters. Default: chosen by validation.")
    vote: Literal["uniform", "distance"] = Field("uniform", description="kNN: equal votes, or by inverse distance.")
    components: int | None = Field(None, ge=1, le=1000, description="For pca and ica; for kNN, axes to project onto.")
    cv: Annotated[int, Field(ge=0, le=100)] | Literal["holdout", "loo"] = Field(
        5, description="Validation: a number of folds, holdout, loo (leave one out), or 0 for none."
    )
    group: str | None = Field(None, description="A column; events that share its value stay in one fold.")
    time: str | None = Field(None, description="A column; events are validated only on models of earlier ones.")
    time_limit: float = Field(30, gt=0, description="The seconds after which no more options are tried.")
    seed: int = Field(0, ge=0, lt=2**32, description="Decides the folds, and the order that settles kNN ties.")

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
        if self.label is None and self.kind in (*CLASSIFIERS, "linear"):
            raise ValueError(
                f"kind={self.kind} needs a label; without one, choose knn-distance, pca, ica, kmeans or mixture"
            )
        if self.positive is not None and (self.label is None or self.kind == "linear"):
            raise ValueError("positive names a class of the label, and there are no classes")
        if sum([self.group is not None, self.time is not None, self.cv == "loo"]) > 1:
            raise ValueError("choose one of group, time and cv=loo")
        for name, kinds in TAKEN_BY.items():
            if self.kind not in kinds and getattr(self, name) != Options.model_fields[name].default:
                raise ValueError(f"{name} applies only to kind={' or '.join(k for k in kinds if k != 'auto')}")
        return self

    def hints(self) -> Hints:
        """How to read text to train on."""
        named = [self.label, self.weight, self.group, self.time, *self.features, *self.exclude]
        return Hints(
            numbers=frozenset(filter(None, [self.weight, self.label if self.kind == "linear" else None])),
            texts=frozenset(self.categorical),
            named=frozenset(filter(None, named)),
            dialect=Dialect(delimiter=self.delimiter, decimal=self.decimal, header=self.header),
        )
