"""Commands in sections of `--help`, and with groups of options that are declared once."""

import contextlib
import functools
import inspect
import itertools
from collections.abc import Callable
from typing import Any, get_type_hints

import typer
from typer.core import TyperCommand, TyperGroup

from .arguments import Service, Text


class Section:
    def __init__(self, title: str) -> None:
        self.app = typer.Typer()
        self._title = title

    def command(self, function: Callable[..., None], cls: type[TyperCommand] | None = None) -> None:
        """Add a command of the function's name. A parameter of type `Text` or `Service` stands for their options."""
        declared = inspect.signature(function).parameters
        parameters = {name: own for name, own in declared.items() if own.kind is not own.VAR_KEYWORD}
        groups = {name: own.annotation for name, own in parameters.items() if own.annotation in (Text, Service)}
        fields = {name: get_type_hints(group, include_extras=True) for name, group in groups.items()}
        flat = [own for name, own in parameters.items() if name not in groups] + [
            inspect.Parameter(option, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
            for options in fields.values()
            for option, annotation in options.items()
        ]

        @functools.wraps(function)
        def run(**values: Any) -> None:
            for name, group in groups.items():
                values[name] = group(**{option: values.pop(option) for option in fields[name]})
            with values.get("service") or contextlib.nullcontext():
                function(**values)

        run.__signature__ = inspect.Signature(flat)  # type: ignore[attr-defined]
        run.__annotations__ = {own.name: own.annotation for own in flat}
        self.app.command(function.__name__.removesuffix("_"), cls=cls, rich_help_panel=self._title)(run)


class Sectioned(TyperGroup):
    """Typer shows sections only in its rich mode, which also folds error messages into boxes."""

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        commands: dict[str, Any] = dict(self.commands)
        for title, names in itertools.groupby(commands, lambda name: commands[name].rich_help_panel):
            with formatter.section(title):
                formatter.write_dl([(name.ljust(10), commands[name].get_short_help_str(200)) for name in names])
