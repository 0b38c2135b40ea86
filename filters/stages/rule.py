"""A path with its stages."""

from typing import Any

import xxhash

from ..menu.schema import Path
from .budget import Budget
from .cap import Cap
from .cooldown import Cooldown
from .prescale import Prescale
from .stage import Input, Stage
from .state import State

#: In the order in which a path applies them.
STAGES: tuple[type[Stage], ...] = (Budget, Cooldown, Prescale, Cap)


def inputs_of(path: Path) -> dict[str, Input]:
    """What a path's stages need for each event."""
    return {role: wanted for kind in STAGES for role, wanted in kind.inputs(path).items()}


class Rule:
    def __init__(self, name: str, path: Path, seed: int, meaning: str) -> None:
        """`meaning` changes whenever the ranks that the path sees would."""
        self.name = name
        self.path = path
        self.salt = int.from_bytes(xxhash.xxh3_64_digest(f"{seed}/{name}".encode()), signed=True)
        digest = xxhash.xxh3_64_hexdigest(meaning.encode())
        self.stages = [stage for kind in STAGES if (stage := kind.of(name, path, digest))]
        self.draws = any(stage.draws for stage in self.stages)
        self.timed = any(stage.timed for stage in self.stages)
        self.stateful = any(stage.key for stage in self.stages)
        self.budget_hz = min((stage.budget_hz for stage in self.stages if stage.budget_hz), default=None)

    def explain(self, state: State) -> dict[str, Any]:
        """What its stages show of their states."""
        return {name: value for stage in self.stages for name, value in stage.explain(state.of(stage)).items()}
