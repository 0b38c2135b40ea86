"""The list of kinds."""

from ..scorer import Scorer, Task
from .clusters import KMeans, Mixture
from .distance import Distance
from .kind import Kind
from .knn import Knn
from .linear import Linear
from .logistic import Logistic
from .onnx_graph import Onnx
from .subspace import Ica, Pca

#: The first is the default. Within a task the cheapest to score comes first, and wins a tie in a search.
KINDS: dict[str, type[Kind]] = {
    kind.kind: kind for kind in (Logistic, Knn, Linear, Distance, Pca, Ica, KMeans, Mixture)
}
#: All that a model file may hold.
SCORERS: dict[str, type[Scorer]] = {**KINDS, Onnx.kind: Onnx}


def names_for(task: Task) -> list[str]:
    return [name for name, kind in KINDS.items() if kind.task == task]


def task_of(name: str) -> Task | None:
    """None for a name that is no kind, as an uploaded card may hold."""
    return SCORERS.get(name, Scorer).task
