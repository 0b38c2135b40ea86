"""The features, classes and card of an imported model."""

from collections.abc import Sequence
from typing import Any

from ...events.errors import Invalid, listing
from ..classes import Label, positive_class
from ..features import Features
from ..inputs import Reads
from ..model import Model
from ..pipeline import Pipeline
from ..scorer import Scorer


def feature_names(features: Sequence[str], count: int) -> list[str]:
    names = [features] if isinstance(features, str) else [str(name) for name in features]
    if len(set(names)) != count or len(names) != count or not count:
        raise Invalid(
            f"name the model's {count or ''} input columns in order, each once, with `features`; "
            f"it has {listing(names) or 'none'}"
        )
    return names


def ordered_classes(classes: list[Any], positive: Label | None) -> tuple[list[Label], int | None, bool]:
    """The classes, the positive one's place, and whether two classes were swapped to make it the second."""
    classes = [int(label) if isinstance(label, float) and label.is_integer() else label for label in classes]
    chosen = positive_class("the model", classes, None if positive is None else str(positive))
    return (classes[::-1], 1, True) if len(classes) == 2 and chosen == 0 else (classes, chosen, False)


def checked_model(
    source: str,
    features: Features,
    scorer: Scorer,
    classes: Sequence[Label] = (),
    positive: int | None = None,
    target: str | None = None,
) -> Model:
    model = Model(Reads(features=features.names, target=target), Pipeline(features, None, scorer), classes, positive)
    named = None if positive is None else classes[positive]
    model.card = {**model.card, "warnings": [], "imported_from": source, "positive": named, "validation": None}
    return Model.from_bytes(model.to_bytes())  # Loading runs the checks that any file gets.
