"""Showing a new model's card."""

import sys
from pathlib import Path
from typing import Any

from ...events.errors import listing
from ...models.kinds.registry import KINDS
from ..report import tables
from . import display


def show(card: dict[str, Any], file: Path | None = None) -> None:
    """The whole card for a program; for the eye, its main figures and last its warnings."""
    if not sys.stdout.isatty():
        display.document(card)
    say = display.status.print
    say(f"Features: {listing(card['features'], 40)}")
    if left_out := tables.mapping(card.get("left_out")):
        say(f"Left out: {tables.text(left_out)}")
    for rows in tables.thresholds(card):
        say(display.table(rows.title, rows.headings, [], rows.cells, whole=1), soft_wrap=False)
    options = [option.name for option in KINDS[card["kind"]].options] if card["kind"] in KINDS else []
    chosen = (f"{key}={card[key]}" for key in ["kind", *options] if card.get(key))
    figures = (f"{what} {value}" for what, value in tables.headline(card).items())
    say(", ".join([" ".join(chosen), *figures]))
    if file:
        say(f"Saved as {file}")
    if "version" in card:
        say(f"Stored as {card['name']}@{card['version']}; a trigger uses it once you activate a menu that names it")
    for warning in tables.warnings(card):
        say(f"warning: {warning}", style="bold red")
