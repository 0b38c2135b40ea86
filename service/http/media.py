"""Which format a body is in, and which the client wants back."""

from functools import lru_cache

from ...events.formats.registry import MEDIA_TYPES, Format
from ..errors import NotAcceptable, UnsupportedType

MODEL_FILE = "application/octet-stream"
#: What clients send when nobody told them a type, curl above all. Such a body is recognised by how it starts.
_UNSTATED = {"", "application/octet-stream", "application/x-www-form-urlencoded", "text/plain"}
_UNSTATED |= {"application/gzip", "application/x-gzip", "application/vnd.ms-excel"}  # The last is Windows' for .csv.
_KNOWN = ", ".join(form.value for form in Format)


def stated_format(headers: dict[bytes, bytes]) -> Format | None:
    encoding = headers.get(b"content-encoding", b"identity")
    if encoding.lower() not in (b"identity", b"gzip", b"x-gzip"):
        raise UnsupportedType(f"cannot read Content-Encoding {encoding.decode('latin-1'):.40}; use gzip")
    return _stated(headers.get(b"content-type", b""))


@lru_cache(maxsize=64)
def _stated(content_type: bytes) -> Format | None:
    media_type = content_type.decode("latin-1").partition(";")[0].strip().lower()
    if media_type in MEDIA_TYPES or media_type in _UNSTATED:
        return MEDIA_TYPES.get(media_type)
    raise UnsupportedType(f"cannot read a body of type {media_type:.80}; send the table itself as one of {_KNOWN}")


@lru_cache(maxsize=64)
def accepted_format(accept: bytes) -> Format | None:
    """The table format that an Accept header prefers; None if it leaves the choice open."""
    choices = []
    for item in (accept.decode("latin-1").strip() or "*/*").lower().split(","):
        media_type, *parameters = (part.strip() for part in item.split(";"))
        quality = next((parameter[2:] for parameter in parameters if parameter.startswith("q=")), "1")
        if quality.strip("0.") and (media_type in MEDIA_TYPES or media_type in ("*/*", "application/*")):
            choices.append(((quality.rstrip("0").rstrip("."), media_type in MEDIA_TYPES), MEDIA_TYPES.get(media_type)))
    if not choices:
        raise NotAcceptable(f"cannot answer in {accept.decode('latin-1'):.80}; accept one of {_KNOWN}")
    return max(choices, key=lambda choice: choice[0])[1]
