"""Telling the user what a new model's card warns of."""

import logging
from collections.abc import Mapping
from typing import Any


def announce(card: Mapping[str, Any]) -> None:
    for warning in card["warnings"]:
        logging.getLogger("eventsieve").warning("%s", warning)
