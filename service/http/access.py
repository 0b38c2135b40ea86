"""Who may call the service."""

import hmac
import ipaddress
import re
import secrets
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from urllib.parse import urlsplit

from ...events.files import replacing
from ..errors import Forbidden, Unauthorized
from ..settings import Settings
from ..store.folders import make_private

INGEST, READ, ADMIN = "ingest", "read", "admin"
#: These say nothing about the data, and probes and browsers cannot send a token.
_OPEN = re.compile(r"/(|healthz|readyz|docs|openapi\.json|static/.*)")
_SENDING = re.compile(r"/v1/(triggers/[^/]+/(events|labels)|models/[^/]+/score)")
_INPUTS = re.compile(r"/v1/(triggers|models)/[^/]+/inputs")


def scopes_for(method: str, path: str) -> tuple[str, ...]:
    """The scopes of which a request needs one; none if its route is open."""
    if _OPEN.fullmatch(path):
        return ()
    if method in ("GET", "HEAD"):
        return (INGEST, READ, ADMIN) if _INPUTS.fullmatch(path) else (READ, ADMIN)
    return (INGEST, ADMIN) if method == "POST" and _SENDING.fullmatch(path) else (ADMIN,)


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _stored_token(file: Path, mode: int) -> tuple[str, bool]:
    """The token in a file, and whether it was made just now."""
    token = file.read_text().strip() if file.exists() else ""
    if token:
        return token, False
    token = secrets.token_hex(24)
    with replacing(file, mode) as sink:
        sink.write(f"{token}\n".encode())
    return token, True


class Access:
    def __init__(self, settings: Settings, host: str, say: Callable[[str], None]) -> None:
        """Makes the tokens that are needed and not set. `say` is told an admin token only when that is new."""
        given = [(ADMIN, settings.token), (INGEST, settings.ingest_token), (READ, settings.read_token)]
        if settings.read_token_file:
            given.append((READ, _stored_token(settings.read_token_file, 0o644)[0]))
        if not settings.token and (any(text for _, text in given) or not is_loopback(host)):
            file = settings.data / "token"
            make_private(file)
            token, fresh = _stored_token(file, 0o600)
            given.append((ADMIN, token))
            news = f"Generated a token, shown only now: {token}\n" if fresh else "A token is needed. "
            say(f"{news}It is kept in {file}")
        self._tokens = [(scope, token.encode()) for scope, text in given for token in (text or "").split()]
        self.needs_token = bool(self._tokens)

    def check(self, headers: dict[bytes, bytes], scopes: tuple[str, ...]) -> None:
        if not self.needs_token:
            if not _is_local(headers.get(b"host", b"localhost"), headers.get(b"origin")):
                raise Forbidden(
                    "without a token, only requests to localhost from no other site are served; set a token"
                )
            return
        scheme, _, given = headers.get(b"authorization", b"").partition(b" ")
        held = [scope for scope, token in self._tokens if hmac.compare_digest(given.strip(), token)]
        if not held or scheme.lower() != b"bearer":
            raise Unauthorized("the token is missing or wrong; send it as `Authorization: Bearer TOKEN`")
        for scope in held:
            if scope in scopes:
                return
        raise Forbidden(f"this needs a token with the {scopes[0]} scope, and the one given has {' and '.join(held)}")


@lru_cache(maxsize=64)
def _is_local(host: bytes, origin: bytes | None) -> bool:
    """A page on another site can make a browser call loopback, but not with that name as both Host and Origin."""
    try:
        name = urlsplit(b"//" + host).hostname
        return bool(name and is_loopback(name.decode())) and origin in (None, b"http://" + host, b"https://" + host)
    except ValueError:
        return False
