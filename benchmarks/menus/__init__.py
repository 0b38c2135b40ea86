"""`Trigger.run` on menus of many styles against the fastest peer, from one Arrow table to the kept rows."""

import common
import numpy as np
from common import Row

import eventsieve as es

from . import flat, mixed, pairs, twenty, untuned

#: Events a second, by the stream's own clock.
INPUT_RATE = 1e6


def cases():
    yield from (flat.advised(), flat.dimuons(), flat.telemetry(), mixed.cards(), untuned.alerts(), flat.one_path())
    yield from (pairs.two_paths(), twenty.twenty(), untuned.waveforms(), *pairs.tasks())


def rows_of(case):
    for count, target in case.targets.items():
        table, trigger = case.events(count), es.Trigger(case.menu, case.models)

        def ours(table=table, trigger=trigger):
            return trigger.run(table, input_rate=INPUT_RATE).kept

        peers = case.peers | ({"a Numba loop": case.loop} if case.loop else {})
        contestants = [ours, *(lambda table=table, peer=peer: peer(table) for peer in peers.values())]
        kept = [len(contestant()) for contestant in contestants]
        if count >= 100_000:  # Prescales and budgets choose other events than the peers' stand-ins do.
            assert np.ptp(kept[1:]) <= 5, (case.name, kept)
            assert abs(kept[0] - kept[1]) <= (0.05 * kept[1] if "id" in case.menu else 5), (case.name, kept)
        own, *others = count / np.array(common.race(*contestants, seconds=1.5))
        rates = dict(zip(peers, others, strict=True))
        fastest = max(case.peers, key=rates.get)
        yield Row(f"Trigger.run, {case.name}, {count:,} rows", own, rates[fastest], fastest, target)
        if case.loop and count >= 100_000:
            yield Row("the same, against a loop for this menu alone", own, rates["a Numba loop"], "Numba", 0.67)


def benchmark(everyone):
    for case in cases():
        yield from rows_of(case)
