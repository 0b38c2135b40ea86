"""Reading a menu from a mapping, from YAML or JSON text, or from a file."""

import contextlib
import difflib
import json
import os
from collections.abc import Mapping
from pathlib import Path as FilePath
from typing import Any

import yaml
from pydantic import ValidationError

from ...events.errors import Invalid, TooLarge, Unreadable, from_validation, listing
from .schema import Menu, OncePer, Path

MAX_BYTES = 1 << 20
#: Text with one of these endings is the name of a menu's file.
SUFFIXES = (".yaml", ".yml", ".json")
_NULLS = ("", "~", "null", "Null", "NULL")

#: A menu as a mapping, as YAML or JSON text, or as the path of a file.
MenuSource = Menu | Mapping[str, Any] | str | bytes | os.PathLike[str]


def load_menu(source: MenuSource) -> Menu:
    if isinstance(source, os.PathLike) or (isinstance(source, str) and source.endswith(SUFFIXES)):
        source = FilePath(source).read_bytes()
    data = _parse(source) if isinstance(source, str | bytes) else source
    if not isinstance(data, Menu | Mapping):
        is_file_name = isinstance(data, str) and data.endswith(SUFFIXES)
        hint = "; curl sends a file's contents only after an @" if is_file_name else ""
        raise Invalid("a menu is a mapping with `paths`, such as: paths: {high: {when: energy > 100}}" + hint)
    if isinstance(data, Mapping) and "name" in data and "menu" in data:  # As the service gives an active menu.
        data = {key: value for key, value in data.items() if key not in ("name", "menu")}
    try:
        return Menu.model_validate(data)
    except ValidationError as error:
        raise Invalid(f"{from_validation('menu', error)}{_suggestion(error)}") from None


def _suggestion(error: ValidationError) -> str:
    """The key that is nearest to the first unknown one, or else all that may stand there."""
    for fault in error.errors():
        if fault["type"] == "extra_forbidden":
            place = fault["loc"]
            level = Menu if len(place) == 1 else OncePer if len(place) > 3 else Path
            keys = [field.alias or name for name, field in level.model_fields.items()]
            near = difflib.get_close_matches(str(place[-1]).lower(), keys, n=1)
            return f'; did you mean "{near[0]}"?' if near else f"; the keys there are {listing(keys)}"
    return ""


def _without_repeats(pairs: list[tuple[Any, Any]]) -> dict[str, Any]:
    mapping = {}
    for key, value in pairs:
        if key in mapping:
            raise Invalid(f'menu: "{key}" is given twice in one place; the second would hide the first')
        mapping[key] = value
    return mapping


class _Loader(yaml.BaseLoader):
    """Reads every scalar but a null as a string, so that a path named `no` or a column named `007` keeps its name."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        pairs = zip(self.construct_pairs(node, deep), node.value, strict=True)
        return _without_repeats([(key, None if _is_null(written) else value) for (key, value), (_, written) in pairs])


def _is_null(node: yaml.Node) -> bool:
    return isinstance(node, yaml.ScalarNode) and node.style is None and node.value in _NULLS


def _parse(text: str | bytes) -> Any:
    if len(text) > MAX_BYTES:
        raise TooLarge(f"the menu is larger than {MAX_BYTES:,} bytes; is it a file of events?")
    try:
        with contextlib.suppress(json.JSONDecodeError):  # JSON may be indented with tabs, and YAML may not.
            return json.loads(text, object_pairs_hook=_without_repeats)
        return yaml.load(text, _Loader)
    except Invalid:
        raise
    except (yaml.YAMLError, ValueError, TypeError, RecursionError) as error:
        is_one_line = isinstance(text, bytes) and b"\n" not in text
        hint = "; curl -d drops line breaks, so use --data-binary" if is_one_line else ""
        raise Unreadable(f"the menu is neither YAML nor JSON: {' '.join(str(error).split()):.300}{hint}") from None
