"""Showing what a trigger is doing."""

import time
from collections.abc import Callable, Sequence
from typing import Any

from rich.console import Group, RenderableType
from rich.live import Live
from rich.text import Text

from . import display
from .display import number

Report = dict[str, Any]
#: Of a model's features, the table shows so many that lie furthest out.
_FEATURES = 10


def show(fetch: Callable[[], Any], render: Callable[[Any], RenderableType], as_json: bool, watch: bool = False) -> None:
    if watch and not as_json and display.out.is_terminal:
        with Live(console=display.out, auto_refresh=False) as live:
            while True:
                live.update(render(fetch()), refresh=True)
                time.sleep(1)
    while True:
        if as_json:
            display.document(fetch(), None)
        else:
            display.out.print(render(fetch()))
        if not watch:
            return
        time.sleep(1)


def percent(share: float | None) -> str:
    return "" if share is None else f"{100 * share:.4g}%"


def between(interval: Sequence[float] | None) -> str:
    return " to ".join(map(percent, interval or ()))


def status(report: Report) -> RenderableType:
    triggers = [
        (own["name"], ", ".join(own["paths"]), ", ".join(own.get("models", {}).values())) for own in report["triggers"]
    ]
    models = [(f"{own['name']}@{own['version']}", own["kind"]) for own in report["models"]]
    return Group(
        display.table(None, ["trigger", "paths", "models"], [], triggers) if triggers else Text("No trigger yet."),
        display.table(None, ["newest model", "kind"], [], models) if models else Text("No model yet."),
    )


def rates(name: str, report: Report, detail: bool) -> RenderableType:
    table = display.rates_table(name, report)
    paths = report["paths"].items()
    if not detail:
        return table
    cuts = (
        (path, cut["step"], number(cut["left"]), between(cut["share_interval"] if cut["entered"] else None))
        for path, own in paths
        for cut in own["cut_flow"]
    )
    pairs = ((path, other, number(n)) for path, own in paths for other, n in own["overlap"].items() if path < other)
    stages = ", ".join(f"{stage} {seconds:,.3f} s" for stage, seconds in report["stages"].items())
    return Group(
        table,
        display.table("cut flow", ["path", "step"], ["left", "share that passes"], cuts),
        display.table("overlaps", ["path", "and path"], ["both kept"], pairs),
        Text(f"bytes: {report['seen_bytes']:,} in, {report['kept_bytes']:,} kept\ntime: {stages}"),
    )


def history(steps: list[Report]) -> RenderableType:
    counts = "seen", "kept", "errors"
    rows = ((step["time"][:19], f"{step['seconds']:,.0f}", *(number(step[name]) for name in counts)) for step in steps)
    return display.table(None, ["time, UTC"], ["seconds", *counts], rows)


def thresholds(steps: list[Report]) -> RenderableType:
    if not steps:
        return Text("No threshold has been set: that takes a path with a rank, and events.")
    paths = list(dict.fromkeys(path for step in steps for path in step["thresholds"]))
    rows = ((step["time"][:19], *(number(step["thresholds"].get(path)) for path in paths)) for step in steps)
    return display.table(None, ["time, UTC"], paths, rows)


def efficiency(report: Report) -> RenderableType:
    if not report["labelled"]:
        return Text(report["note"])
    rows = (
        (
            path,
            f"{own['labelled']:,} of {own['kept']:,}",
            *(f"{percent(own[name])}\n{between(own[f'{name}_interval'])}" for name in ("precision", "efficiency")),
        )
        for path, own in [*report["paths"].items(), ("any path", report)]
    )
    title = f'signal is "{report["positive"]}"; 95% intervals'
    table = display.table(title, ["path"], ["labelled", "precision", "efficiency"], rows)
    return Group(table, Text(report["note"])) if report["note"] else table


def drift(report: Report) -> RenderableType:
    parts: list[RenderableType] = []
    for alias, own in report["models"].items():
        parts.append(Text(f"model {alias} ({own['model']}): {own['status']}, from {own['events']:,} sampled events"))
        furthest = sorted(own["features"].items(), key=lambda item: -item[1]["distance"])[:_FEATURES]
        rows = [(name, f"{each['distance']:.3f}", "drifted" if each["drifted"] else "") for name, each in furthest]
        if rows:
            parts.append(display.table(None, ["feature"], ["distance", f"above {report['limit']}"], rows))
    paths = (
        (path, own["status"], percent(own["share"]), between(own["band"])) for path, own in report["paths"].items()
    )
    return Group(*parts, display.table(None, ["path", "status"], ["share of the stream", "usually"], paths))
