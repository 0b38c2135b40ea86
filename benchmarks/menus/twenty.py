"""A menu of 20 paths with jagged cuts."""

import functools
import operator

import awkward as ak
import numba
import numpy as np
import polars as pl
import pyarrow as pa

from .case import JAGGED, Case, with_loop

#: Five kinds of path, each at four thresholds.
KINDS = {
    "ht > {}": (700, 750, 800, 850),
    "count(Jet_pt > {} and central) >= 3": (110, 120, 130, 140),
    "max(Jet_btag[Jet_pt > {}]) > 0.995 and MET > 60": (30, 40, 50, 60),
    "any(Muon_pt > {} and Muon_iso < 0.1)": (80, 90, 100, 110),
    "Muon_pt[1] > {} and ht > 100": (90, 100, 110, 120),
}
MENU = {
    "define": {"central": "abs(Jet_eta) < 2.4", "ht": "sum(Jet_pt[Jet_pt > 30 and central])"},
    "paths": {when.format(cut): {"when": when.format(cut)} for when, cuts in KINDS.items() for cut in cuts},
}


def events(count):
    random = np.random.default_rng(0)

    def lists(mean, **draws):
        offsets = np.append(0, random.poisson(mean, count).cumsum()).astype(np.int32)
        return {
            name: pa.ListArray.from_arrays(offsets, draw(offsets[-1]).astype(np.float32))
            for name, draw in draws.items()
        }

    jets = lists(
        4,
        Jet_pt=lambda n: 20 + random.exponential(40, n),
        Jet_eta=lambda n: random.normal(0, 2, n),
        Jet_btag=random.random,
    )
    muons = lists(1, Muon_pt=lambda n: 5 + random.exponential(20, n), Muon_iso=random.random)
    return pa.table(jets | muons | {"MET": random.exponential(30, count).astype(np.float32)})


def any_of(*makers):
    paths = [make(cut) for make, cuts in zip(makers, KINDS.values(), strict=True) for cut in cuts]
    return functools.reduce(operator.or_, paths)


def with_awkward(table):
    e = ak.from_arrow(table, generate_bitmasks=False)
    central = abs(e.Jet_eta) < 2.4
    ht, second = ak.sum(e.Jet_pt[(e.Jet_pt > 30) & central], axis=1), ak.fill_none(ak.pad_none(e.Muon_pt, 2)[:, 1], 0)
    isolated = e.Muon_iso < 0.1
    kept = any_of(
        lambda cut: ht > cut,
        lambda cut: ak.sum((e.Jet_pt > cut) & central, axis=1) >= 3,
        lambda cut: ak.fill_none(ak.max(e.Jet_btag[e.Jet_pt > cut], axis=1) > 0.995, False) & (e.MET > 60),
        lambda cut: ak.any((e.Muon_pt > cut) & isolated, axis=1),
        lambda cut: (second > cut) & (ht > 100),
    )
    return table.filter(ak.to_numpy(kept))


def polars_query():
    """Polars cannot mask one list by another, so masks are products with lists of 0 and 1."""

    def where(name, test):
        return pl.col(name).list.eval(test(pl.element()).cast(pl.Float32))

    shared = {"central": where("Jet_eta", lambda x: x.abs() < 2.4), "isolated": where("Muon_iso", lambda x: x < 0.1)}
    masked = {
        "jets": pl.col("Jet_pt") * pl.col("central"),
        "muons": (pl.col("Muon_pt") * pl.col("isolated")).list.max(),
    }
    ht = pl.col("jets").list.eval(pl.element() * (pl.element() > 30)).list.sum()
    condition = any_of(
        lambda cut: pl.col("ht") > cut,
        lambda cut: where("jets", lambda x: x > cut).list.sum() >= 3,
        lambda cut: (
            ((pl.col("Jet_btag") * where("Jet_pt", lambda x: x > cut)).list.max() > 0.995) & (pl.col("MET") > 60)
        ),
        lambda cut: pl.col("muons") > cut,
        lambda cut: (pl.col("Muon_pt").list.get(1, null_on_oob=True) > cut) & (pl.col("ht") > 100),
    )
    return lambda table: (
        pl.from_arrow(table)
        .lazy()
        .with_columns(**shared)
        .with_columns(**masked)
        .with_columns(ht=ht)
        .filter(condition)
        .select(table.column_names)
        .collect()
    )


@numba.njit
def loop(kept, jets, pt, eta, btag, muons, muon_pt, iso, met):
    """It gives each path's verdict, as the menu does."""
    for i in range(len(kept)):
        ht = 0.0
        for j in range(jets[i], jets[i + 1]):
            ht += pt[j] * ((pt[j] > 30) & (abs(eta[j]) < 2.4))
        paths = 0
        for n in range(4):
            hard, tagged, single = 0, False, False
            for j in range(jets[i], jets[i + 1]):
                hard += (pt[j] > 110 + 10 * n) & (abs(eta[j]) < 2.4)
                tagged |= (pt[j] > 30 + 10 * n) & (btag[j] > 0.995)
            for j in range(muons[i], muons[i + 1]):
                single |= (muon_pt[j] > 80 + 10 * n) & (iso[j] < 0.1)
            second = muons[i + 1] - muons[i] > 1 and muon_pt[muons[i] + 1] > 90 + 10 * n and ht > 100
            paths += (ht > 700 + 50 * n) + (hard >= 3) + (tagged & (met[i] > 60)) + single + second
        kept[i] = paths > 0


def twenty():
    peers = {"Polars": polars_query(), "Awkward Array": with_awkward}
    names = "Jet_pt[] Jet_pt Jet_eta Jet_btag Muon_pt[] Muon_pt Muon_iso MET"
    return Case("20 jagged paths", MENU, events, peers, JAGGED, loop=with_loop(loop, *names.split()))
