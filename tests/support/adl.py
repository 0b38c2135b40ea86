"""Events like those of CMS NanoAOD, and the selections of examples/adl.yaml in Awkward Array."""

import awkward as ak
import numpy as np
import pyarrow as pa


def events(count, seed=0):
    random = np.random.default_rng(seed)
    columns = {"MET_pt": random.exponential(30, count), "MET_phi": random.uniform(-np.pi, np.pi, count)}
    columns = {name: values.astype(np.float32) for name, values in columns.items()}
    for name, mean, least, slope in [("Jet", 3.2, 15, 40), ("Muon", 1.2, 3, 25), ("Electron", 0.4, 5, 25)]:
        offsets = np.append(0, random.poisson(mean, count).cumsum()).astype(np.int32)
        size = offsets[-1]
        fields = {"pt": least + random.exponential(slope, size), "eta": random.normal(0, 1.5, size)}
        fields["phi"] = random.uniform(-np.pi, np.pi, size)
        fields["mass"] = random.uniform(2, 15, size) if name == "Jet" else np.full(size, 0.1)
        fields = {field: values.astype(np.float32) for field, values in fields.items()}
        if name == "Jet":
            fields["btagDeepB"] = random.random(size, np.float32)
        else:
            fields["charge"] = random.choice(np.int32([-1, 1]), size)
        columns |= {f"{name}_{field}": pa.ListArray.from_arrays(offsets.copy(), own) for field, own in fields.items()}
    return pa.table(columns)


def particles(e, name, *fields):
    return ak.zip({field: e[f"{name}_{field}"] for field in fields})


def with_momenta(e, name, *more):
    own = particles(e, name, "pt", "eta", "phi", "mass", *more)
    own["x"], own["y"], own["z"] = own.pt * np.cos(own.phi), own.pt * np.sin(own.phi), own.pt * np.sinh(own.eta)
    own["e"] = np.sqrt(own.pt**2 + own.z**2 + own.mass**2)
    return own


def total(parts, field):
    return sum((part[field] for part in parts[1:]), parts[0][field])


def mass(*parts):
    x, y, z, e = (total(parts, field) for field in "xyze")
    return np.sqrt(np.maximum(e * e - x * x - y * y - z * z, 0))


def task5(e):
    a, b = ak.unzip(ak.combinations(with_momenta(e, "Muon", "charge"), 2))
    pair = mass(a, b)
    return (e.MET_pt > 30) & ak.any((a.charge != b.charge) & (pair > 60) & (pair < 120), axis=1)


def task6(e):
    triples = ak.combinations(with_momenta(e, "Jet", "btagDeepB"), 3)
    top = ak.unzip(triples[ak.argmin(abs(mass(*ak.unzip(triples)) - 172.5), axis=1, keepdims=True)])
    tagged = np.maximum(np.maximum(top[0].btagDeepB, top[1].btagDeepB), top[2].btagDeepB) > 0.9
    return ak.fill_none((np.hypot(total(top, "x"), total(top, "y")) > 200) & tagged, False)[:, 0]


def task7(e):
    jets, muons, electrons = (particles(e, name, "pt", "eta", "phi") for name in ("Jet", "Muon", "Electron"))
    jets, leptons = jets[jets.pt > 30], ak.concatenate([muons, electrons], axis=1)
    jet, lepton = ak.unzip(ak.cartesian([jets, leptons[leptons.pt > 10]], nested=True))
    around = (jet.phi - lepton.phi + np.pi) % (2 * np.pi) - np.pi
    return ak.sum(jets.pt[ak.all(np.hypot(jet.eta - lepton.eta, around) >= 0.4, axis=2)], axis=1) > 500


def task8(e):
    muons, electrons = with_momenta(e, "Muon", "charge"), with_momenta(e, "Electron", "charge")
    muons["charge"] = muons.charge * 2  # So that only opposite leptons of one flavour sum to 0.
    leptons = ak.concatenate([muons, electrons], axis=1)
    leptons["place"] = ak.local_index(leptons)
    pairs = ak.combinations(leptons, 2)
    pairs = pairs[pairs["0"].charge + pairs["1"].charge == 0]
    a, b = ak.unzip(ak.firsts(pairs[ak.argmin(abs(mass(*ak.unzip(pairs)) - 91.2), axis=1, keepdims=True)]))
    others = leptons[(leptons.place != a.place) & (leptons.place != b.place)]
    third = ak.firsts(others[ak.argmax(others.pt, axis=1, keepdims=True)])
    return ak.fill_none(np.sqrt(2 * third.pt * e.MET_pt * (1 - np.cos(third.phi - e.MET_phi))) > 80, False)


TASKS = {
    "task1": lambda e: e.MET_pt > 120,
    "task2": lambda e: ak.any(e.Jet_pt > 250, axis=1),
    "task3": lambda e: ak.any((e.Jet_pt > 200) & (abs(e.Jet_eta) < 1), axis=1),
    "task4": lambda e: (e.MET_pt > 80) & (ak.sum(e.Jet_pt > 40, axis=1) >= 2),
    "task5": task5,
    "task6": task6,
    "task7": task7,
    "task8": task8,
}


def passes(task, table):
    return ak.to_numpy(TASKS[task](ak.from_arrow(table, generate_bitmasks=False)))
