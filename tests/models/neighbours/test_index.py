"""The tree, the scan and the decision-only search against brute force."""

import os
import platform
import subprocess
import sys

import naive
import numpy as np
import pytest

from eventsieve.models.neighbours.index import NeighbourIndex, VoteBound

SHAPES = {
    "gaussian": lambda random, size: random.normal(size=size),
    "lattice": lambda random, size: random.integers(0, 3, size) * 1.0,
    "heavy tails": lambda random, size: random.standard_cauchy(size) ** 3,
    "tight clusters": lambda random, size: random.integers(0, 2, (size[0], 1)) * 1e4 + random.normal(size=size) * 1e-4,
    "near ties": lambda random, size: random.integers(0, 2, size) + random.integers(0, 3, size) * 1e-12,
    "tiny": lambda random, size: random.normal(size=size) * 1e-30,
    "identical": lambda random, size: np.zeros(size),
}


def cases(shape):
    random = np.random.default_rng(list(SHAPES).index(shape))
    for count, dims, k in [
        (1, 1, 1),
        (40, 2, 40),
        (64, 1, 1),
        (65, 3, 16),
        (1100, 7, 15),
        (3000, 33, 17),
        (1500, 4, 200),
    ]:
        points, events = SHAPES[shape](random, (count, dims)), SHAPES[shape](random, (90, dims))
        events[:10], events[10:15] = points[random.integers(count, size=10)], events[10:15] * 1000
        yield random, points, random.uniform(0.5, 2, dims), events, k


@pytest.mark.parametrize("scan", [False, True])
@pytest.mark.parametrize("shape", SHAPES)
def test_neighbours_are_those_of_brute_force(shape, scan):
    for _, points, scale, events, k in cases(shape):
        index, block = NeighbourIndex(points, scale, k, scan), np.ascontiguousarray(events.T)
        ids, distances = naive.neighbours(points, index.space.scale, events, k)
        ranked, squared = index.nearest(block, ranked=True)
        scored = ranked[:, 0] >= 0
        assert scored.all() or shape == "heavy tails"
        assert np.array_equal(ranked[scored], ids[scored])
        assert np.array_equal(squared[scored], distances[scored] / index.space.unit**2)
        assert np.array_equal(np.sort(index.nearest(block)[0][scored]), np.sort(ids[scored]))


@pytest.mark.parametrize("scan", [False, True])
@pytest.mark.parametrize("shape", SHAPES)
def test_a_vote_bound_rules_out_only_what_has_too_few_votes(shape, scan):
    for random, points, scale, events, k in cases(shape):
        index, block = NeighbourIndex(points, scale, k, scan), np.ascontiguousarray(events.T)
        ids, _ = naive.neighbours(points, index.space.scale, events, k)
        for share in (0, 0.05, 0.5, 1):
            chosen = random.random(len(points)) < share
            bound = VoteBound(index, chosen)
            for m in {1, (k + 1) // 2, k}:
                ruled_out, too_few = bound.fewer_than(m, block), chosen[ids].sum(1) < m
                assert not (ruled_out & ~too_few).any()
                if shape == "gaussian" and len(points) > 1000:
                    assert ruled_out.sum() >= 0.85 * too_few.sum() - 5


def test_narrow_data_gets_the_tree_and_wide_data_the_scan():
    random = np.random.default_rng(0)
    chosen = [
        type(NeighbourIndex(random.normal(size=(20_000, dims)), np.ones(dims), 15).main).__name__ for dims in (3, 30)
    ]
    assert chosen == ["Tree", "Scan"]


X86 = [("haswell", "+avx2,+fma,+bmi,+bmi2,+popcnt")] if platform.machine() == "x86_64" else []


@pytest.mark.parametrize(("cpu", "features"), [("generic", ""), *X86])
def test_other_cpus_give_the_same_answers(cpu, features):
    here = os.path.dirname(__file__)
    tests = [
        __file__,
        f"{here}/../kinds/test_scores.py",
        "-k",
        "brute_force and not real or vote_bound or alone_and_in_any or screen or sigmoid",
    ]
    env = os.environ | {"NUMBA_CPU_NAME": cpu, "NUMBA_CPU_FEATURES": features}
    done = subprocess.run([sys.executable, "-m", "pytest", "-q", *tests], env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-3000:]
