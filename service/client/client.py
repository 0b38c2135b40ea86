"""All of the client's calls."""

from .models import Models
from .sending import Sending
from .triggers import Triggers


class Client(Models, Triggers, Sending):
    """Talks to a running service. The address and token default to `EVENTSIEVE_URL` and `EVENTSIEVE_TOKEN`.

    A request that fails for a passing cause is retried for `patience` seconds, by default 120, with growing pauses.
    """
