"""Importing an ONNX file: finding its scores, and which class each of them belongs to."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ...events.errors import Invalid, no_such
from ..classes import Label
from ..features import Features
from ..kinds.onnx_graph import Onnx, parse
from ..model import Model
from .common import checked_model, feature_names, ordered_classes

#: Operators that pass labels on unchanged.
_PASSING = ("Cast", "Flatten", "Identity", "Reshape", "Squeeze", "Unsqueeze")


def imported(data: bytes, features: Sequence[str], positive: str | None) -> Model:
    """The model in a model file or an ONNX file. Only an ONNX file takes features and a positive class."""
    if not data.startswith(b"PK"):
        return from_onnx(data, features, positive=positive)
    if features or positive is not None:
        raise Invalid("a model file names its own features and positive class; those options are for ONNX files")
    return Model.from_bytes(data)


def from_onnx(
    source: bytes | str | os.PathLike[str], features: Sequence[str], *, positive: Label | None = None
) -> Model:
    """Wrap an ONNX file whose input is a row of floats, the `features` in order, for each event.

    If it gives probabilities, it is a classifier, and `positive` names a class. Otherwise the score is its one number,
    or the one of several that `positive` names, such as "output_1".
    """
    model = parse(source if isinstance(source, bytes) else Path(source).read_bytes())
    shape = model.graph.input[0].type.tensor_type.shape.dim if model.graph.input else []
    inputs = Features.about_zero(feature_names(features, (len(shape) == 2 and shape[1].dim_value) or len(features)))
    named = _classes(model)
    outputs = _keep_one_output(model.graph)
    graph = model.SerializeToString()
    probe = Onnx(inputs, 0, graph)
    columns = [f"output_{n}" for n in range(probe.width)]
    if positive in columns:
        return checked_model("ONNX", inputs, Onnx(inputs, 0, graph, columns.index(str(positive))))
    if positive is None and probe.width == 1 and (outputs == 1 or not named):
        return checked_model("ONNX", inputs, probe)
    by_column = f'name the score\'s column with `positive`, such as "{columns[-1]}"'
    if named is None:
        raise Invalid(
            f"the ONNX model does not say which class each number is for; export its labels too, or {by_column}"
        )
    if _gives_probabilities(probe, len(inputs.names)) and len(named) in (0, probe.width):
        classes, chosen, swapped = ordered_classes(named or list(range(probe.width)), positive)
        return checked_model("ONNX", inputs, Onnx(inputs, len(classes), graph, int(not swapped)), classes, chosen)
    if named or positive is None or probe.width == 1:
        raise Invalid(
            f"the ONNX model does not give a probability for each class; export it with those, or {by_column}"
        )
    if f"output_{positive}" not in columns:
        raise Invalid(f"positive: {no_such('column', str(positive), columns)}")
    return checked_model("ONNX", inputs, Onnx(inputs, 0, graph, int(positive)))


def _gives_probabilities(scorer: Onnx, inputs: int) -> bool:
    """Judged on random events. Some are positive and of many sizes, because a graph may give NaN for the others."""
    random = np.random.default_rng(0)
    events = np.hstack([random.normal(size=(inputs, 32)), random.random((inputs, 32)) * np.geomspace(1, 1e6, 32)])
    found = scorer.run(events)
    found = found[np.isfinite(found).all(1)]
    if scorer.width == 1 or not len(found):
        return False
    return bool(found.min() > -1e-6 and np.median(np.abs(found.sum(1) - 1)) < 1e-4)


def _classes(model: Any) -> list[Label] | None:
    """The class of each column of scores: none if the columns go by number, and None if the graph does not tell.

    The labels on an inner node do not count, because an ensemble renumbers the classes for its members.
    """
    graph = model.graph
    labelled = [node for node in graph.node if _class_labels(node)]
    for node in labelled:
        if node.op_type == "ZipMap":
            return _class_labels(node)
    for output in graph.output:
        if output.type.HasField("tensor_type") and not _holds_floats(output):
            return _classes_behind(graph, output.name)
    if model.producer_name == "skl2onnx":
        return None if labelled or "probabilit" in graph.output[0].name else []
    return None if len(labelled) > 1 else [label for node in labelled for label in _class_labels(node)]


def _classes_behind(graph: Any, output: str) -> list[Label] | None:
    """Follow an output of predicted labels back to the list that they are picked from."""
    from onnx.numpy_helper import to_array

    producers = {name: node for node in graph.node for name in node.output}
    constants = {tensor.name: tensor for tensor in graph.initializer}
    node = producers.pop(output, None)
    while node and node.op_type in _PASSING and node.input:
        node = producers.pop(node.input[0], None)
    if node is None:
        return None
    if node.op_type in ("ArrayFeatureExtractor", "Gather") and node.input and node.input[0] in constants:
        return list(to_array(constants[node.input[0]]).ravel().tolist())
    return [] if node.op_type in ("ArgMax", "ArgMin") else _class_labels(node) or None


def _class_labels(node: Any) -> list[Label]:
    lists = [attribute for attribute in node.attribute if attribute.name.startswith("classlabels_")]
    return [label for each in lists for label in [*each.ints, *(text.decode() for text in each.strings)]]


def _holds_floats(output: Any) -> bool:
    from onnx import TensorProto

    return output.type.tensor_type.elem_type in (TensorProto.FLOAT, TensorProto.DOUBLE)


def _keep_one_output(graph: Any) -> int:
    """Leave the graph one output, a plain tensor for any number of events. Returns how many outputs held floats."""
    outputs = [output.name for output in graph.output if _holds_floats(output)]
    for node in [node for node in graph.node if node.op_type == "ZipMap"]:  # It makes a dictionary of each row.
        outputs.insert(0, node.input[0])
        graph.node.remove(node)
    if not outputs:
        raise Invalid("the ONNX model has no output of floats; export it with its probabilities")
    del graph.output[:], graph.value_info[:]
    graph.output.add(name=outputs[0])
    for entry in graph.input[:1]:
        for size in entry.type.tensor_type.shape.dim[:1]:
            size.dim_param = "events"
    return len(outputs)
