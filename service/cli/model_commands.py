"""The commands for models."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from .arguments import (
    Files,
    Out,
    Service,
    Text,
)
from .sections import Section

section = Section("Models")

ModelFile = Annotated[Path | None, Option("--out", "-o", help="Save the model in this file.")]
ModelName = Annotated[str | None, Option(help="Store the model on the service, under this name.")]
Reference = Annotated[str, Argument(help="A model file, or the name of a model on the service.")]
Positive = Annotated[str | None, Option(help="The class whose probability is the score.")]
_OPEN = "Default: chosen by validation."


def _check_destination(out: Path | None, name: str | None, service: Service) -> None:
    """Fail before a training, rather than after it."""
    if out is None and name is None:
        raise typer.BadParameter("say where the model goes: --out FILE, --name NAME or both")
    if out and not out.parent.is_dir():
        raise typer.BadParameter(f"cannot write {out}: there is no folder {out.parent}")
    if name:
        service.documents().models()


@section.command
def train(
    files: Files,
    text: Text,
    service: Service,
    out: ModelFile = None,
    name: ModelName = None,
    kind: Annotated[
        str | None,
        Option(
            help="logistic (default), knn, auto or linear; with no label knn-distance, pca, ica, kmeans or mixture."
        ),
    ] = None,
    label: Annotated[str | None, Option(help="The column with each event's class, or for linear its target.")] = None,
    positive: Positive = None,
    features: Annotated[
        list[str] | None, Option(help="A column or expression to learn from; repeat it. Default: all but ids.")
    ] = None,
    exclude: Annotated[list[str] | None, Option(help="A column to leave out; repeat it.")] = None,
    categorical: Annotated[list[str] | None, Option(help="A column whose numbers are categories; repeat it.")] = None,
    weight: Annotated[str | None, Option(help="The column with each event's weight.")] = None,
    balance: Annotated[bool, Option("--balance", help="Give every class the same total weight.")] = False,
    missing: Annotated[list[float] | None, Option(help="A value that stands for a gap; repeat it.")] = None,
    impute: Annotated[str | None, Option(help="How gaps are filled: median (default) or low-rank.")] = None,
    scale: Annotated[str | None, Option(help=f"standard, quantile or none. {_OPEN}")] = None,
    degree: Annotated[int | None, Option(help=f"The polynomial's degree. {_OPEN}")] = None,
    c: Annotated[float | None, Option("--C", help=f"The inverse of the L2 penalty. {_OPEN}")] = None,
    k: Annotated[int | None, Option("--k", help=f"The number of neighbours or clusters. {_OPEN}")] = None,
    vote: Annotated[str | None, Option(help="kNN: uniform (default) or distance.")] = None,
    components: Annotated[int | None, Option(help="For pca and ica; for kNN, the axes to project onto.")] = None,
    cv: Annotated[str | None, Option(help="A number of folds, holdout, loo, or 0 for none. Default: 5.")] = None,
    group: Annotated[str | None, Option(help="Keep events that share this column's value in one fold.")] = None,
    time: Annotated[str | None, Option(help="Validate events only on those earlier by this column.")] = None,
    time_limit: Annotated[
        float | None, Option(help="Seconds after which no more options are tried. Default: 30.")
    ] = None,
    seed: Annotated[int | None, Option(help="Decides the folds and kNN ties. Default: 0.")] = None,
) -> None:
    """Train a model on files. Its whole card is printed, as JSON, if the output is a pipe or a file."""
    options = {
        key: value for key, value in locals().items() if key not in ("files", "out", "name", "c", "text", "service")
    }
    _check_destination(out, name, service)
    from . import models

    models.deliver(models.train(files, options | {"C": c, **text}), out, name, service)


@section.command
def import_(
    file: Annotated[Path, Argument(exists=True, dir_okay=False, help="An ONNX file, or a model file.")],
    service: Service,
    out: ModelFile = None,
    name: ModelName = None,
    features: Annotated[list[str] | None, Option(help="ONNX: an input column; repeat it, in order.")] = None,
    positive: Positive = None,
) -> None:
    """Take in a model that was trained elsewhere."""
    _check_destination(out, name, service)
    from . import models

    models.deliver(models.imported(file.read_bytes(), features or [], positive), out, name, service)


@section.command
def score(model: Reference, files: Files, text: Text, service: Service, out: Out = None) -> None:
    """Write a row of a model's outputs for each event."""
    from . import models

    models.score(model, files, out, service, text)


@section.command
def report(
    model: Reference,
    service: Service,
    out: Annotated[Path | None, Option("--out", "-o", help="The HTML file. Default: the model's name, here.")] = None,
) -> None:
    """Write a model's report: one HTML file that works offline."""
    from . import models

    models.write_report(model, out, service)


@section.command
def download(
    model: Annotated[str, Argument(help="A model on the service: its name, or name@version.")],
    service: Service,
    out: Annotated[Path | None, Option("--out", "-o", help="The file. Default: MODEL.sieve, here.")] = None,
) -> None:
    """Save a model of the service as a file."""
    out = out or Path(f"{model}.sieve")
    service.client().download(model).save(out)
    print(out)
