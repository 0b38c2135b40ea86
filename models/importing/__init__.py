"""Models that were trained elsewhere."""

from .estimators import from_sklearn
from .onnx_files import from_onnx, imported

__all__ = ["from_onnx", "from_sklearn", "imported"]
