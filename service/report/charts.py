"""The charts of a report. plotly reads tags in its labels, so users' text is escaped."""

import math
from collections.abc import Iterator
from html import escape
from typing import Any, NamedTuple

import plotly.graph_objects as go
from pydantic import BaseModel, Field

from ...models.kinds.registry import KINDS, task_of

_BLUE, _ORANGE, _GREY = "#2563eb", "#ea580c", "#94a3b8"


class Trial(BaseModel, extra="allow"):
    """Its other fields are the kind's own options."""

    __pydantic_extra__: dict[str, int | float | str | None]
    kind: str
    scale: str | None = None
    degree: int = 1
    measure: str
    training: float
    validation: float


class Edge(BaseModel):
    between: tuple[str, str]
    correlation: float = Field(ge=-1, le=1)


class Study(BaseModel):
    """What training left in a model's file for its report."""

    roc: dict[str, tuple[list[float], list[float], list[float]]] = {}
    edges: list[float] = []
    scores: dict[str, list[float]] = {}
    calibration: tuple[list[float], list[float]] | None = None
    trials: list[Trial] = []
    correlations: list[Edge] | None = None


class Chart(NamedTuple):
    title: str
    caption: str
    figure: Any


def charts(study: Study, card: dict[str, Any]) -> Iterator[Chart]:
    if study.roc:
        caption = "What a threshold keeps of each. Hover over the curve for the threshold."
        yield Chart("ROC curve", caption, _roc(study))
    if study.scores:
        yield Chart("Score distributions", "The weighted share of events in each bin.", _scores(study))
    if study.calibration:
        caption = "Events are grouped by prediction. On the diagonal, a prediction means what it says."
        yield Chart("Calibration", caption, _calibration(*study.calibration, task_of(card["kind"]) == "regression"))
    yield from _complexity(study.trials, card)
    if study.correlations is not None:
        caption = "A line joins features that are correlated with all others held fixed: blue with, orange against."
        caption = caption if study.correlations else "No two numbers are related."
        yield Chart("Partial correlations", caption, _graph(study.correlations))


def _figure(traces: list[Any], x: dict[str, Any], y: dict[str, Any]) -> Any:
    layout = {
        "template": "plotly_white",
        "height": 380,
        "margin": {"l": 60, "r": 15, "t": 30, "b": 50},
        "legend": {"orientation": "h", "y": 1.02, "yanchor": "bottom"},
        "colorway": [_BLUE, _ORANGE, "#16a34a", "#9333ea", "#0891b2", "#ca8a04", "#db2777", "#475569"],
        "font": {"family": "system-ui, sans-serif"},
    }
    return go.Figure(traces, layout | {"xaxis": x, "yaxis": y})


def _roc(study: Study) -> Any:
    hover = "score >= %{customdata:.5g}<br>keeps %{y:.2%} of signal<br>and %{x:.3%} of background"
    traces = [
        go.Scatter(x=x, y=y, customdata=thresholds, name=escape(name, False), mode="lines", hovertemplate=hover)
        for name, (x, y, thresholds) in study.roc.items()
    ]
    x = {"title": "background acceptance", "type": "log", "dtick": 1, "tickformat": "~%"}
    return _figure(traces, x, {"title": "signal efficiency", "range": [0, 1.02], "tickformat": ".0%"})


def _scores(study: Study) -> Any:
    traces = [
        go.Scatter(x=study.edges, y=shares + shares[-1:], name=escape(name, False), mode="lines", line_shape="hv")
        for name, shares in study.scores.items()
    ]
    return _figure(
        traces, {"title": "score"}, {"title": "share of events", "type": "log", "dtick": 1, "tickformat": "~%"}
    )


def _calibration(predicted: list[float], truth: list[float], values: bool) -> Any:
    ends = [min(predicted, default=0), max(predicted, default=1)]
    traces = [
        go.Scatter(x=ends, y=ends, mode="lines", line={"color": _GREY, "dash": "dot"}, showlegend=False),
        go.Scatter(x=predicted, y=truth, mode="lines+markers", line_color=_BLUE, showlegend=False, name=""),
    ]
    x, y = ("predicted value", "mean target") if values else ("predicted probability", "observed share")
    return _figure(traces, {"title": x}, {"title": y})


def _complexity(trials: list[Trial], card: dict[str, Any]) -> Iterator[Chart]:
    """For each kind, the errors along each option that was searched, with the other options at their best."""
    for kind in dict.fromkeys(trial.kind for trial in trials if trial.kind in KINDS):
        own = sorted((trial for trial in trials if trial.kind == kind), key=lambda trial: trial.validation)
        chosen = card if kind == card["kind"] else own[0].model_dump()
        own = [trial for trial in own if trial.scale == chosen.get("scale")]
        for option in reversed(KINDS[kind].options):
            name = option.name
            family = [trial for trial in own if name == "degree" or trial.degree == chosen.get("degree", 1)]
            best_at = {getattr(trial, name, None): trial for trial in reversed(family)}
            path = [best_at[value] for value in option.grid if value in best_at]
            if len(path) > 1:
                caption = "A model is too flexible where its validation error turns up again."
                if name == "degree" and task_of(kind) == "classification":
                    caption += " The degree is chosen by ROC AUC, so its log loss need not be the lowest."
                figure = _error_curve(path, name, card.get(name) if chosen is card else None)
                yield Chart(f"Error over complexity: {kind}, by {name}", caption, figure)


def _error_curve(path: list[Trial], name: str, chosen: object) -> Any:
    places = [getattr(trial, name) for trial in path]
    traces = [
        go.Scatter(x=places, y=[getattr(trial, part) for trial in path], name=part, mode="lines+markers")
        for part in ("training", "validation")
    ]
    if chosen in places:
        marker = {"size": 16, "symbol": "circle-open", "color": "black"}
        error = path[places.index(chosen)].validation
        traces.append(go.Scatter(x=[chosen], y=[error], name="chosen", mode="markers", marker=marker))
    x = {
        "title": f"{name}, more flexible to the right",
        "type": "linear" if name == "degree" else "log",
        "tickvals": places,
        "autorange": "reversed" if KINDS[path[0].kind].uses_neighbours else True,
    }
    return _figure(traces, x, {"title": escape(path[0].measure, False)})


def _graph(edges: list[Edge]) -> Any:
    if not edges:
        return None
    names = list(dict.fromkeys(name for edge in edges for name in edge.between))
    angles = {name: 2 * math.pi * n / len(names) for n, name in enumerate(names)}
    places = {name: (math.cos(angle), math.sin(angle)) for name, angle in angles.items()}
    traces = []
    for edge in edges:
        (x0, y0), (x1, y1) = (places[name] for name in edge.between)
        line = {"width": 0.5 + 6 * abs(edge.correlation), "color": _BLUE if edge.correlation > 0 else _ORANGE}
        text = escape("{} and {}: {:+.2f}".format(*edge.between, edge.correlation), False)
        points = {"x": [x0, (x0 + x1) / 2, x1], "y": [y0, (y0 + y1) / 2, y1], "hovertext": [None, text, None]}
        traces.append(go.Scatter(**points, mode="lines", line=line, opacity=0.55, hoverinfo="text"))
    x, y = zip(*places.values(), strict=True)
    labels = [escape(name, False) for name in names]
    marker = {"size": 9, "color": "#0f172a"}
    traces.append(go.Scatter(x=x, y=y, mode="markers", marker=marker, hoverinfo="text", hovertext=labels))
    reach = 1.25 + 0.04 * min(max(map(len, names)), 28)
    axis = {"visible": False, "range": [-reach, reach]}
    figure = _figure(traces, axis, axis | {"scaleanchor": "x"}).update_layout(
        showlegend=False, height=250 * reach, margin=dict.fromkeys("lrtb", 0)
    )
    for name, (x0, y0) in places.items():  # Each label points away from the centre, so that none overlap.
        text = escape(name if len(name) <= 28 else f"{name[:13]}…{name[-14:]}", False)
        anchors = {
            "xanchor": "center" if abs(x0) < 1e-9 else "left" if x0 > 0 else "right",
            "yanchor": "middle" if abs(y0) < 1e-9 else "bottom" if y0 > 0 else "top",
        }
        angle = -math.degrees(math.atan(y0 / x0))
        figure.add_annotation(
            x=1.04 * x0, y=1.04 * y0, text=text, textangle=angle, showarrow=False, font_size=11, **anchors
        )
    return figure
