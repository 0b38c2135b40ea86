"""Collider-like events: a falling spectrum of jet pairs, and a rare heavy particle that decays to two b-jets."""

from pathlib import Path

import numpy as np
import pyarrow as pa

from ...events.kernels.jit import Array
from .sinks import sink

SIGNAL_SHARE = 0.001
LABEL = "is_signal"
_BATCH = 100_000


class Simulator:
    def __init__(self, seed: int | None) -> None:
        self._random = np.random.default_rng(seed)
        self.next_id = 0

    def events(self, count: int, signal_share: float = SIGNAL_SHARE) -> pa.Table:
        """The next events, with the truth in `LABEL`. Energies are in GeV."""
        random = self._random
        signal = random.random(count) < signal_share

        def normal(background: tuple[float, float], decay: tuple[float, float]) -> Array:
            values = random.standard_normal(count, np.float32)
            rare = decay[0] + decay[1] * values[signal]
            values = background[0] + background[1] * values
            values[signal] = rare
            return values

        mass = np.exp(normal((4.9, 0.5), (6.2, 0.1)))
        delta_eta = np.abs(normal((0, 1.7), (0, 0.9)))
        mean_pt = mass / (2 * np.cosh(delta_eta / 2))
        imbalance = np.tanh(np.abs(normal((0, 0.25), (0, 0.12))))
        columns = {
            "event": np.arange(self.next_id, self.next_id + count),
            "dijet_mass": mass,
            "delta_eta": delta_eta,
            "jet1_pt": mean_pt * (1 + imbalance),
            "jet2_pt": mean_pt * (1 - imbalance),
            "missing_et": np.exp(normal((3.0, 0.6), (3.4, 0.6))),
            "jet1_btag": np.tanh(normal((-0.7, 0.6), (0.5, 0.7))),
            "jet2_btag": np.tanh(normal((-0.7, 0.6), (0.4, 0.7))),
            LABEL: signal,
        }
        self.next_id += count
        return pa.table(columns)


def write(path: Path, count: int, signal_share: float, seed: int | None) -> None:
    simulator = Simulator(seed)
    with sink(path) as add:
        for start in range(0, count, _BATCH):
            add(*simulator.events(min(count - start, _BATCH), signal_share).to_batches())
