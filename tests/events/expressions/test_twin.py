import itertools
import math
import os
import platform
import random
import statistics
import subprocess
import sys
from types import SimpleNamespace

import pytest
import twin

import eventsieve as es

AVX2 = "+avx,+avx2,+fma,+bmi,+bmi2,+popcnt,+sse4.2"


@pytest.mark.parametrize("seed", range(12))
def test_random_expressions_agree_with_the_twin(seed):
    twin.compare(seed)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="these are x86 CPUs")
@pytest.mark.parametrize(("cpu", "features", "seed"), [("generic", "", 100), ("haswell", AVX2, 200)])
def test_they_agree_on_other_cpus(cpu, features, seed):
    env = os.environ | {"NUMBA_CPU_NAME": cpu, "NUMBA_CPU_FEATURES": features}
    done = subprocess.run([sys.executable, twin.__file__, str(seed), str(seed + 6)], env=env, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()[-3000:]


@pytest.mark.soak
@pytest.mark.parametrize("seed", range(1000, 1300))
def test_many_more_agree(seed):
    twin.compare(seed)


FORMS = [
    "sum(j.pt for j in Jet if j.pt > 1 and all(j.q != m.q for m in muons))",
    "[a.pt * b.q for a, b in combinations(Jet, 2) if a.q != b.q]",
    "[a.q + b.q + c.q for a, b, c in combinations(Jet, 3)]",
    "[j.pt - m.pt for j, m in zip(Jet, muons)]",
    "[j.q for j in sorted(Jet, key=lambda j: j.pt, reverse=True)]",
    "sorted(hits)[::-2]",
    "spread[small:-1]",
    "max(Jet, key=lambda j: -j.pt).q",
    "id // 1000 % 113 - small",
    "hash % -7",
    "x // 0.75 + x % -0.75",
    "'hard' if x > 2 else name.lower() if flag else 'soft'",
    "'mu' in name and not name.startswith('a') or name.endswith('é')",
    "len(name) + len(hits)",
    "std(spread) + median(spread)",
]


@pytest.mark.parametrize("form", FORMS)
def test_a_form_means_what_it_means_in_python(form):
    table = twin.events(random.Random(0), 300, gaps=0)
    stored = es.Trigger({"define": {"v": form}, "store": ["v"], "paths": {"all": {}}}).run(table).kept["sieve_v"]
    names = {"combinations": itertools.combinations, "std": statistics.pstdev, "median": statistics.median}
    for event, got in zip(table.to_pylist(), stored.to_pylist(), strict=True):
        event["Jet"] = [SimpleNamespace(pt=pt, q=q) for pt, q in zip(event["Jet_pt"], event["Jet_q"], strict=True)]
        event["muons"] = [SimpleNamespace(**muon) for muon in event["muons"]]
        try:
            wanted = eval(form, names | event)
        except ValueError:  # Of an empty list.
            wanted = None
        assert got == wanted or math.isclose(got, wanted), event
