"""A trigger for high-rate event streams: Arrow batches in, the few events that matter out."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .events.errors import SieveError
    from .filters.result import Result
    from .filters.trigger import Trigger
    from .models.importing import from_onnx, from_sklearn
    from .models.model import Model, load_model
    from .models.training.train import train
    from .service.client.client import Client
    from .service.client.transport import ServiceError
    from .service.report.page import report

__all__ = [
    "Client",
    "Model",
    "Result",
    "ServiceError",
    "SieveError",
    "Trigger",
    "from_onnx",
    "from_sklearn",
    "load_model",
    "report",
    "train",
]

# Each name loads on first use, so that the command line starts without Numba and pyarrow.
_HOMES = {
    "Client": ".service.client.client",
    "Model": ".models.model",
    "Result": ".filters.result",
    "ServiceError": ".service.client.transport",
    "SieveError": ".events.errors",
    "Trigger": ".filters.trigger",
    "from_onnx": ".models.importing",
    "from_sklearn": ".models.importing",
    "load_model": ".models.model",
    "report": ".service.report.page",
    "train": ".models.training.train",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        globals()[name] = value = getattr(importlib.import_module(_HOMES[name], __name__), name)
        return value

    def __dir__() -> list[str]:
        return __all__
