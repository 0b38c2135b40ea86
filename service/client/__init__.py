"""The Python client of the service."""

from .monitoring import Monitoring
from .transport import ServiceError
from .triggers import Triggers

__all__ = ["Client", "ServiceError"]


class Client(Triggers, Monitoring):
    """Talks to a running service. The address and token default to `EVENTSIEVE_URL` and `EVENTSIEVE_TOKEN`."""
