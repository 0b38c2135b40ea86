"""The commands for models."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from .arguments import Files, Out, Token, Url

app = typer.Typer()


@app.command()
def train(
    files: Files,
    label: Annotated[str, Option(help="The column that holds each event's class.")],
    out: Annotated[Path | None, Option("--out", "-o", help="Save the model in this file.")] = None,
    name: Annotated[str | None, Option(help="Store the model on the service, under this name.")] = None,
    kind: Annotated[str | None, Option(help="logistic (default) or knn.")] = None,
    positive: Annotated[str | None, Option(help="The class whose probability is the score.")] = None,
    features: Annotated[
        list[str] | None, Option(help="A column or expression to learn from; repeat it. Default: all numeric.")
    ] = None,
    exclude: Annotated[list[str] | None, Option(help="A column to leave out; repeat it.")] = None,
    scale: Annotated[str | None, Option(help="standard (default) or none.")] = None,
    k: Annotated[int | None, Option("--k", help="kNN: the number of neighbours. Default: 15.")] = None,
    vote: Annotated[str | None, Option(help="kNN: uniform (default) or distance.")] = None,
    c: Annotated[float | None, Option("--C", help="Logistic: the inverse of the L2 penalty. Default: 1.")] = None,
    cv: Annotated[int | None, Option(help="Validation folds; 0 for none. Default: 5.")] = None,
    seed: Annotated[int | None, Option(help="Decides the folds and kNN ties. Default: 0.")] = None,
    url: Url = None,
    token: Token = None,
) -> None:
    """Train a model on labelled files, and print its card."""
    if out is None and name is None:
        raise typer.BadParameter("say where the model goes: --out FILE, --name NAME or both")
    from . import models

    options = {"kind": kind, "label": label, "positive": positive, "features": features, "exclude": exclude}
    models.train(
        files, options | {"scale": scale, "k": k, "vote": vote, "C": c, "cv": cv, "seed": seed}, out, name, url, token
    )


@app.command()
def score(
    model: Annotated[str, Argument(help="A model file, or the name of a model on the service.")],
    files: Files,
    out: Out = None,
    url: Url = None,
    token: Token = None,
) -> None:
    """Write a row of a model's outputs for each event."""
    from . import models

    models.score(model, files, out, url, token)
