"""The Python client of the service."""

from .models import Models
from .monitoring import Monitoring
from .sending import Sending
from .transport import ServiceError
from .triggers import Triggers

__all__ = ["Client", "ServiceError"]


class Client(Models, Triggers, Sending, Monitoring):
    """Talks to a running service. The address and token default to `EVENTSIEVE_URL` and `EVENTSIEVE_TOKEN`.

    A request that fails for a passing cause is retried for `patience` seconds, by default 120, with growing pauses.
    """
