"""A model trained elsewhere, as an ONNX graph that ONNX Runtime runs."""

from collections.abc import Iterator
from typing import Any, Self

import numpy as np

from ...events.errors import Invalid, Unreadable
from ...events.kernels.jit import Array
from ..features import Features
from ..scorer import Band, Scorer

#: Other domains hold operators that load files or code.
_DOMAINS = {"", "ai.onnx", "ai.onnx.ml"}
_TYPES = {"tensor(float)": np.float32, "tensor(double)": np.float64}
_BLOCK = 2000


def _parts(message: Any) -> Iterator[Any]:
    """A protocol buffer message and all those inside it."""
    yield message
    for field, value in message.ListFields():
        if field.message_type:
            for part in [value] if hasattr(value, "ListFields") else value:
                yield from _parts(part)


def parse(data: bytes) -> Any:
    """The graph in an ONNX file, if it needs nothing but itself and is sure to end."""
    try:
        import onnx
        import onnxruntime  # noqa: F401
        from google.protobuf.message import DecodeError  # type: ignore[import-untyped]
    except ImportError:
        raise Invalid("ONNX models need the extra: pip install 'eventsieve[onnx]'") from None
    try:
        model = onnx.ModelProto.FromString(data)
    except DecodeError:
        model = onnx.ModelProto()
    if not model.graph.output:
        raise Unreadable("this is neither an eventsieve model file nor an ONNX file")
    for part in _parts(model):
        if isinstance(part, onnx.TensorProto) and (part.external_data or part.data_location):
            raise Invalid("the ONNX model keeps data in another file; export it as one file")
        if isinstance(part, onnx.NodeProto) and (part.domain not in _DOMAINS or part.op_type == "Loop"):
            raise Invalid(
                f"the ONNX model uses {part.domain}.{part.op_type}; only standard operators, but Loop, may run"
            )
    return model


class Onnx(Scorer):
    kind = "onnx"

    def __init__(self, features: Features, classes: int, graph: bytes, column: int = 0) -> None:
        """The graph takes a row of floats for each event, and gives one. Without classes, `column` is the score."""
        model = parse(graph)
        import onnxruntime

        self._features, self.graph, self.column, self._classes = features, graph, column, classes
        #: Trees have a rule of their own for a gap. Elsewhere NaN may be swallowed, and give a wrong score.
        self._takes_gaps = any(node.op_type.startswith("TreeEnsemble") for node in model.graph.node)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.log_severity_level = 4
        try:
            self._session = onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
            (entry,) = self._session.get_inputs()
            self._input = entry.name
            self._type = _TYPES[entry.type]
            self.width = self.run(np.zeros((len(features.names), 3))).shape[1]
        except Exception as error:  # ONNX Runtime's errors share no narrower class.
            raise Invalid(f"the ONNX model cannot run on rows of {len(features.names)} floats: {error}") from None
        if not 0 <= column < self.width or classes not in (0, self.width):
            raise Invalid(f"the ONNX model gives {self.width} numbers an event, which does not match its classes")
        several = () if self.width == 1 else range(self.width)
        self.fields = [] if classes else ["score", *(f"output_{n}" for n in several)]

    @classmethod
    def restore(cls, features: Features, classes: int, arrays: dict[str, Array]) -> Self:
        return cls(features, classes, arrays["graph"].tobytes(), int(arrays["column"].item()))

    def arrays(self) -> dict[str, Array]:
        return {"graph": np.frombuffer(self.graph, np.uint8), "column": np.array(self.column)}

    def prepare(self, band: Band) -> float:
        return 2000 + len(self.graph) / 50

    def run(self, events: Array) -> Array:
        """The graph's output for a block, a row for each event."""
        count = events.shape[1]
        rows = np.zeros((max(count, 2), len(events)), self._type)  # A lone row would be summed in another order.
        rows[:count] = events.T
        (found,) = self._session.run(None, {self._input: rows})
        return np.reshape(found, (len(rows), -1))[:count].astype(float)

    @np.errstate(all="ignore")
    def score_into(self, pointers: Array, rows: Array, start: int, band: Band, out: Array) -> None:
        for events, part in self._features.blocks(pointers, rows, start, out, _BLOCK):
            sizes = np.abs(events)
            broken = (sizes > 1e30 if self._takes_gaps else ~(sizes <= 1e30)).any(0)
            found = self.run(events)
            if self._classes > 2:
                part[:] = found
            else:
                part[:, 0] = found[:, self.column]
                part[:, 1:] = found[:, : part.shape[1] - 1]
            part[broken | ~np.isfinite(found).all(1)] = np.nan
