"""A trigger for high-rate event streams: Arrow batches in, the few events that matter out."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .events.errors import SieveError
    from .filters.trigger import Result, Trigger
    from .models.model import Model, load_model
    from .models.training import train
    from .service.client import Client, ServiceError

__all__ = ["Client", "Model", "Result", "ServiceError", "SieveError", "Trigger", "load_model", "train"]

# Each name loads on first use, so that the command line starts without Numba and pyarrow.
_HOMES = {
    "Client": ".service.client",
    "Model": ".models.model",
    "Result": ".filters.trigger",
    "ServiceError": ".service.client",
    "SieveError": ".events.errors",
    "Trigger": ".filters.trigger",
    "load_model": ".models.model",
    "train": ".models.training",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        globals()[name] = value = getattr(importlib.import_module(_HOMES[name], __name__), name)
        return value

    def __dir__() -> list[str]:
        return __all__
