"""The commands for models."""

import inspect
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option
from typer.core import TyperCommand

from .arguments import Files, Out, Service, Text
from .sections import Section

section = Section("Models")

ModelFile = Annotated[Path | None, Option("--out", "-o", help="Save the model in this file.")]
ModelName = Annotated[str | None, Option(help="Store the model on the service, under this name.")]
Reference = Annotated[str, Argument(help="A model file, or the name of a model on the service.")]


def _check_destination(out: Path | None, name: str | None, service: Service) -> None:
    """Fail before a training, rather than after it."""
    if out is None and name is None:
        raise typer.BadParameter("say where the model goes: --out FILE, --name NAME or both")
    if out and not out.parent.is_dir():
        raise typer.BadParameter(f"cannot write {out}: there is no folder {out.parent}")
    if name:
        service.documents().models()


def _training_options() -> list[Any]:
    """A command-line option for each field of `Options`. It checks the values, so they are passed on as text."""
    from ...models.options import Options

    parameters = []
    for name, field in Options.model_fields.items():
        if name not in Text.__annotations__:
            sort: Any = {bool: bool, list: list[str]}.get(type(field.default), str)
            default = f" Default: {field.default}." if type(field.default) in (str, int) else ""
            text = f"{field.description}{default}" + (" Repeat it for each." if field.default == [] else "")
            option = Option(None, f"--{name.replace('_', '-')}", help=text, metavar="VALUE")
            parameters.append(inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=option, annotation=sort))

    def holder() -> None: ...

    holder.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    app = typer.Typer(add_completion=False)
    app.command()(holder)
    return typer.main.get_command(app).params


class _TrainCommand(TyperCommand):
    """It loads the training options only when it is used, because the kinds that declare them import Numba."""

    _all: list[Any] | None = None

    @property
    def params(self) -> list[Any]:
        if self._all is None:
            self._all = [*self._own, *_training_options()]
        return self._all

    @params.setter
    def params(self, own: list[Any]) -> None:
        self._own = own


def train(
    files: Files, text: Text, service: Service, out: ModelFile = None, name: ModelName = None, **options: Any
) -> None:
    """Train a model on files. Its whole card is printed, as JSON, if the output is a pipe or a file."""
    _check_destination(out, name, service)
    from . import models

    models.deliver(models.train(files, {**options, **text}), out, name, service)


section.command(train, _TrainCommand)


@section.command
def import_(
    file: Annotated[Path, Argument(exists=True, dir_okay=False, help="An ONNX file, or a model file.")],
    service: Service,
    out: ModelFile = None,
    name: ModelName = None,
    features: Annotated[list[str] | None, Option(help="ONNX: an input column; repeat it, in order.")] = None,
    positive: Annotated[str | None, Option(help="ONNX: the class, or the output, that is the score.")] = None,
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
