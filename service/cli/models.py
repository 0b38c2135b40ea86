"""Training and scoring from the command line."""

from pathlib import Path
from typing import Any

from ...events.errors import Invalid
from ...events.files import replacing
from ...models.importing import imported as imported
from ...models.model import Model, load_model
from ...models.options import Options
from ...models.training.train import read_table, train_table
from . import cards, display
from .arguments import Service, Text
from .sinks import sink


def train(files: list[Path], options: dict[str, Any]) -> Model:
    chosen = Options.of(**options)
    with display.bars() as bars:
        task = bars.add_task("reading", total=1)
        table = read_table(files, chosen)
        return train_table(table, chosen, lambda stage, share: bars.update(task, description=stage, completed=share))


def deliver(model: Model, out: Path | None, name: str | None, service: Service) -> None:
    if out:
        model.save(out)
    cards.show(service.client().upload(name, model) if name else dict(model.card), out)


def _is_file(model: str) -> bool:
    return Path(model).is_file() or model.endswith(".sieve")


def score(model: str, files: list[Path], out: Path | None, service: Service, text: Text) -> None:
    with sink(out, files) as add, display.file_progress() as progress:
        if _is_file(model):
            batches = load_model(model).score_batches(files, progress, **text)
        else:
            batches = service.client().score_batches(model, files, progress, **text)
        for batch in batches:
            add(batch)


def write_report(model: str, out: Path | None, service: Service) -> None:
    from ..report.page import report

    name = Path(model).name.removesuffix(".sieve")
    out = out or Path(f"{name}.html")
    if out.suffix.lower() not in (".html", ".htm"):
        raise Invalid(f"the report is a web page; end the name {out.name} with .html")
    page = report(load_model(model), name) if _is_file(model) else service.client().report(model)
    with replacing(out) as file:
        file.write(page.encode())
    print(out)
