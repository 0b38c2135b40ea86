"""What triggers and models may be called."""

import re

from ..events.errors import Invalid


def check_name(name: str) -> None:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}", name):
        raise Invalid(f"{name!r:.80} is no name: use up to 64 letters, digits, dots, dashes and underscores")
