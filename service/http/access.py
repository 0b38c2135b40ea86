"""Who may call the service."""

import hmac
import ipaddress
import secrets
from functools import lru_cache
from pathlib import Path
from urllib.parse import urlsplit

from ...events.files import replacing
from ..errors import Forbidden, Unauthorized

#: These say nothing about the data, and probes and browsers cannot send a token.
OPEN_PATHS = frozenset({"/healthz", "/readyz", "/docs", "/openapi.json"})


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def stored_token(folder: Path) -> tuple[str, bool]:
    """The data folder's token, and whether it was made just now."""
    file = folder / "token"
    if file.exists() and (token := file.read_text().strip()):
        return token, False
    token = secrets.token_hex(24)
    with replacing(file, 0o600) as sink:
        sink.write(f"{token}\n".encode())
    return token, True


class Access:
    def __init__(self, token: str | None) -> None:
        self._token = token.encode() if token else None

    def check(self, headers: dict[bytes, bytes]) -> None:
        if self._token:
            scheme, _, given = headers.get(b"authorization", b"").partition(b" ")
            if scheme.lower() != b"bearer" or not hmac.compare_digest(given.strip(), self._token):
                raise Unauthorized("the token is missing or wrong; send it as `Authorization: Bearer TOKEN`")
        elif not _is_local(headers.get(b"host", b"localhost"), headers.get(b"origin")):
            raise Forbidden("without a token, only requests to localhost from no other site are served; set a token")


@lru_cache(maxsize=64)
def _is_local(host: bytes, origin: bytes | None) -> bool:
    """A page on another site can make a browser call loopback, but not with that name as both Host and Origin."""
    try:
        return is_loopback(urlsplit(b"//" + host).hostname.decode()) and origin in (None, b"http://" + host)  # type: ignore[union-attr]
    except (ValueError, AttributeError):
        return False
