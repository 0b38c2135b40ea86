"""The image's health check: `python -m eventsieve.service.cli.health` exits with 0 if the service here is ready."""

import ssl
import sys
from http.client import HTTPConnection, HTTPException, HTTPSConnection

from ..settings import Settings


def is_ready(port: int) -> bool:
    """TLS may have been turned on by an option, which this process cannot see, so it tries both."""
    any_certificate = ssl.create_default_context()  # It sends no secret, and the certificate is for another name.
    any_certificate.check_hostname = False
    any_certificate.verify_mode = ssl.CERT_NONE
    for connection in (HTTPConnection("127.0.0.1", port), HTTPSConnection("127.0.0.1", port, context=any_certificate)):
        try:
            connection.request("GET", "/readyz")
            return connection.getresponse().status == 200
        except (OSError, HTTPException):
            continue
    return False


if __name__ == "__main__":
    sys.exit(not is_ready(Settings.of().port))
