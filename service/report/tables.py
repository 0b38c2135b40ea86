"""A card's figures as rows of text. An uploaded card may hold anything, so no shape is taken for granted."""

from typing import Any, NamedTuple

_SHARES = ("background_acceptance", "signal_efficiency", "kept_fraction")
_FIGURES = {
    "roc_auc": "ROC AUC",
    "pr_auc": "PR AUC",
    "log_loss": "log loss",
    "accuracy": "accuracy",
    "rmse": "RMS error",
    "r2": "R²",
    "pull_rms": "RMS pull",
    "mean_score": "mean score",
}


class Rows(NamedTuple):
    title: str
    headings: list[str]
    cells: list[list[str]]


def mapping(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def text(value: Any, form: str = ".4g") -> str:
    if isinstance(value, dict):
        return "; ".join(f"{key}: {text(item)}" for key, item in value.items())
    if isinstance(value, list):
        return ", ".join(map(text, value))
    if isinstance(value, float):
        return format(value, ",.0f" if form == ".4g" and 1e4 <= abs(value) < 1e12 else form)
    return "" if value is None else f"{value:,}" if type(value) is int else str(value)


def warnings(card: dict[str, Any]) -> list[str]:
    found = card.get("warnings")
    return [text(warning) for warning in found] if isinstance(found, list) else []


def headline(card: dict[str, Any]) -> dict[str, str]:
    """The main figures, by their names."""
    validation = mapping(card.get("validation"))
    figures = {name: text(validation[key]) for key, name in _FIGURES.items() if validation.get(key) is not None}
    if "ROC AUC" in figures:
        figures["ROC AUC"] += f" ± {text(validation.get('roc_auc_error'), '.2g')}"
    return figures


def _cell(row: dict[str, Any], key: str) -> str:
    if key not in _SHARES:
        return text(row.get(key), "" if key == "threshold" else ".4g")  # A rounded threshold may cut elsewhere.
    share, ends = row.get(key), row.get(f"{key}_interval")
    numbers = [share, *ends] if isinstance(ends, list) and len(ends) == 2 else [None]
    if not all(isinstance(number, int | float) for number in numbers):
        return text(share)
    return "{:.3g}% ({:.3g} to {:.3g})".format(*(100 * number for number in numbers))  # type: ignore[operator]


def listed(title: str, rows: Any) -> list[Rows]:
    """A table of a list of mappings, if that is what `rows` is."""
    rows = [mapping(row) for row in rows] if isinstance(rows, list) else []
    keys = list(
        dict.fromkeys(key for row in rows for key in row if not key.endswith("_interval") and row[key] is not None)
    )
    keys.sort(key=lambda key: key in ("roc_auc", "error"))
    headings = [_FIGURES.get(key, key.replace("_", " ")) for key in keys]
    return [Rows(title, headings, [[_cell(row, key) for key in keys] for row in rows])] if keys else []


def thresholds(card: dict[str, Any]) -> list[Rows]:
    points = mapping(card.get("validation")).get("working_points")
    cuts = card.get("thresholds")
    return listed("Working points, with 95% intervals", points) + listed("Thresholds, with 95% intervals", cuts)


def details(card: dict[str, Any]) -> list[Rows]:
    matrix = mapping(mapping(card.get("validation")).get("confusion"))
    cells = [[truth, *(text(mapping(row).get(guess, 0)) for guess in matrix)] for truth, row in matrix.items()]
    title = "Confusion matrix, in weights" if card.get("weight") else "Confusion matrix"
    confusion = [Rows(title, ["class", *(f"called {name}" for name in matrix)], cells)] if matrix else []
    shown = ("warnings", "validation", "thresholds", "search")
    facts = [[key.replace("_", " "), text(value)] for key, value in card.items() if key not in shown and text(value)]
    leaders = mapping(card.get("search")).get("best_of_each")
    search = listed("The best of each family, on the events that chose the options", leaders)
    return [*confusion, *search, Rows("The model", [], facts)]
