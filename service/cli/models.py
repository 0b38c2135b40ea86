"""Training and scoring from the command line."""

import json
from pathlib import Path
from typing import Any

from rich.table import Table

from ...events.errors import Invalid
from ...events.files import replacing
from ...models.importing import imported as imported
from ...models.model import Model, load_model
from ...models.options import Options
from ...models.training.train import read_table, train_table
from ..client import Client
from ..report import tables
from . import display
from .sinks import sink


def train(files: list[Path], options: dict[str, Any]) -> Model:
    chosen = Options.of(**options)
    with display.bars() as bars:
        task = bars.add_task("reading", total=1)
        table = read_table(files, chosen)
        return train_table(table, chosen, lambda stage, share: bars.update(task, description=stage, completed=share))


def deliver(model: Model, out: Path | None, name: str | None, url: str | None, token: str | None) -> None:
    """Store a model, and print its card; then, for the eye, its main figures and last its warnings."""
    if out:
        model.save(out)
    card = Client(url, token).upload(name, model) if name else dict(model.card)
    print(json.dumps(card, indent=2), flush=True)
    for rows in tables.thresholds(card):
        table = Table(*rows.headings, title=rows.title)
        table.columns[0].no_wrap = True
        for cells in rows.cells:
            table.add_row(*cells)
        display.status.print(table, soft_wrap=False)
    chosen = (f"{key}={card[key]}" for key in ("kind", "scale", "degree", "C", "k", "components") if card.get(key))
    figures = (f"{what} {value}" for what, value in tables.headline(card).items())
    display.status.print(", ".join([" ".join(chosen), *figures]))
    for warning in tables.warnings(card):
        display.status.print(f"warning: {warning}", style="bold red")


def _is_file(model: str) -> bool:
    return Path(model).is_file() or model.endswith(".sieve")


def score(model: str, files: list[Path], out: Path | None, url: str | None, token: str | None, **dialect: Any) -> None:
    with sink(out, files) as add, display.file_progress() as progress:
        if _is_file(model):
            batches = load_model(model).score_batches(files, progress, **dialect)
        else:
            batches = Client(url, token).score_batches(model, files, progress, **dialect)
        for batch in batches:
            add(batch)


def write_report(model: str, out: Path | None, url: str | None, token: str | None) -> None:
    from ..report.page import report

    name = Path(model).name.removesuffix(".sieve")
    out = out or Path(f"{name}.html")
    if out.suffix.lower() not in (".html", ".htm"):
        raise Invalid(f"the report is a web page; end the name {out.name} with .html")
    page = report(load_model(model), name) if _is_file(model) else Client(url, token).report(model)
    with replacing(out) as file:
        file.write(page.encode())
    print(out)
