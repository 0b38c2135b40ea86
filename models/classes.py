"""Classes, and how users name them."""

import contextlib
import unicodedata

from ..events.errors import Invalid, listing, no_such

Label = str | int | bool
MAX_LABEL_LENGTH = 256


def folded(text: str) -> str:
    """What the spellings of a value share, however they are padded, cased or composed. 7.0 is 7, as in Arrow."""
    text = unicodedata.normalize("NFKC", text).strip().casefold()
    return text[:-2] if text.endswith(".0") and text[:-2].removeprefix("-").isdecimal() else text


def positive_class(whose: str, classes: list[Label], positive: str | None) -> int | None:
    """The place of the class that `positive` names, or that is plainly the signal."""
    if positive is None:
        if len(classes) > 2:
            return None
        if classes in ([0, 1], [-1, 1]):
            return 1
        raise Invalid(f"{whose} has the classes {listing(classes)}; name the signal with `positive`")
    wanted: Label | float = positive
    if not isinstance(classes[0], str):
        with contextlib.suppress(ValueError):
            wanted = float({"true": 1, "false": 0}.get(positive.lower(), positive))
    elif wanted not in classes:
        wanted = {folded(str(label)): label for label in classes}.get(folded(positive), wanted)
    if wanted not in classes:
        raise Invalid(f"positive: {no_such('class', positive, map(str, classes))}")
    return next(number for number, label in enumerate(classes) if label == wanted)
