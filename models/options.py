"""Training options. The query string, the command line and Python all take these names."""

from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator, model_validator

from ..events.errors import from_validation

_ONLY_FOR = {"k": "knn", "vote": "knn", "C": "logistic"}


class Options(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    kind: Literal["logistic", "knn"] = Field("logistic", description="The family of the model.")
    label: str = Field(description="The column that holds each event's class.")
    positive: str | None = Field(None, description="The class whose probability is the score.")
    features: list[str] = Field([], description="Columns or expressions. Default: every numeric column but ids.")
    exclude: list[str] = Field([], description="Columns to leave out of the default features.")
    scale: Literal["standard", "none"] = Field("standard", description="Whether to divide by the standard deviation.")
    k: int = Field(15, ge=1, le=1024, description="kNN: the number of neighbours.")
    vote: Literal["uniform", "distance"] = Field("uniform", description="kNN: equal votes, or by inverse distance.")
    C: float = Field(1.0, gt=0, description="Logistic: the inverse strength of the L2 penalty.")
    cv: int = Field(5, ge=0, le=100, description="The number of validation folds; 0 for none.")
    seed: int = Field(0, ge=0, lt=2**32, description="Decides the folds, and the order that settles kNN ties.")

    @field_validator("positive", mode="before")
    @classmethod
    def _as_text(cls, value: Any) -> Any:
        return None if value is None else str(value)

    @field_validator("features", "exclude", mode="before")
    @classmethod
    def _as_list(cls, value: Any) -> Any:
        return [value] if isinstance(value, str) else value

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.cv == 1:
            raise ValueError("cv must be 0, for no validation, or at least 2")
        for name, kind in _ONLY_FOR.items():
            if kind != self.kind and getattr(self, name) != Options.model_fields[name].default:
                raise ValueError(f"{name} applies only to kind={kind}")
        return self

    @classmethod
    def of(cls, **given: Any) -> "Options":
        try:
            return cls(**{name: value for name, value in given.items() if value is not None})
        except ValidationError as error:
            raise from_validation("training options", error) from None

    def chosen(self) -> dict[str, Any]:
        """Those that shape a model of this kind, for its card."""
        names = ("scale", "k", "vote", "C", "cv", "seed")
        return {name: getattr(self, name) for name in names if _ONLY_FOR.get(name, self.kind) == self.kind}
