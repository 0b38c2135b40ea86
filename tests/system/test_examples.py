"""The menus in examples/ select what Awkward Array or plain Python does, event for event; and its jobs run."""

import os
import re
import subprocess
import sys

import awkward as ak
import numpy as np
import pyarrow as pa
import pyarrow.parquet
import pytest
import uproot
from running import ROOT, cli

import eventsieve as es
from eventsieve.filters.menu.loading import load_menu


def selected(menu, table, expected):
    result = es.Trigger(ROOT / "examples" / menu).run(table.append_column("row", [range(len(table))]))
    assert result.counts["errors"] == 0
    kept = result.kept.select(["row", "sieve_paths"]).to_pylist()
    for path, passes in expected.items():
        assert 0 < np.sum(passes) < len(table), path
        assert [event["row"] for event in kept if path in event["sieve_paths"]] == np.flatnonzero(passes).tolist(), path
    return result.kept


def test_hzz(data):
    with uproot.open(data / "hzz.root") as file:
        stored = file["events"].arrays()
    events = ak.values_astype(stored, np.float64)
    one, two = ak.unzip(
        ak.combinations(ak.zip({name: events[f"Muon_{name}"] for name in ("E", "Px", "Py", "Pz", "Charge")}), 2)
    )
    mass = np.sqrt((one.E + two.E) ** 2 - (one.Px + two.Px) ** 2 - (one.Py + two.Py) ** 2 - (one.Pz + two.Pz) ** 2)
    jet_pt, muon_pt = np.hypot(events.Jet_Px, events.Jet_Py), np.hypot(events.Muon_Px, events.Muon_Py)
    ht = ak.to_numpy(ak.sum(jet_pt[jet_pt > 30], axis=1))
    expected = {
        "z_to_muons": ak.to_numpy(ak.any((one.Charge != two.Charge) & (mass > 60) & (mass < 120), axis=1)),
        "three_jets": ak.to_numpy(ak.sum(jet_pt > 30, axis=1) >= 3),
        "hard_second_muon": ak.to_numpy(ak.fill_none(ak.pad_none(muon_pt, 2)[:, 1] > 60, False)) & (ht > 100),
    }
    kept = selected("hzz.yaml", ak.to_arrow_table(stored), expected)
    np.testing.assert_allclose(kept["sieve_ht"], ht[kept["row"].to_numpy()], rtol=1e-12)


def test_nanoaod(data):
    events = ak.from_parquet(data / "cms-nanoaod.parquet")
    good = (events.Jet_pt > 30) & (abs(events.Jet_eta) < 2.4) & (events.Jet_jetId & 2 > 0)
    expected = {
        "single_muon": events.HLT_IsoMu24 & ak.any(events.Muon_tightId & (events.Muon_pt > 26), axis=1),
        "two_jets": ak.sum(good, axis=1) >= 2,
        "b_jet_and_met": ak.fill_none(ak.max(events.Jet_btagDeepB[good], axis=1) > 0.1, False) & (events.MET_pt > 20),
    }
    table = pa.parquet.read_table(data / "cms-nanoaod.parquet")
    selected("nanoaod.yaml", table, {path: ak.to_numpy(passes) for path, passes in expected.items()})
    checked = cli("check", ROOT / "examples" / "nanoaod.yaml", data / "cms-nanoaod.parquet").stdout
    assert f"two_jets: {ak.sum(expected['two_jets'])} of 40 events" in checked


def test_ztf(data):
    table, last = pa.parquet.read_table(data / "ztf-alerts.parquet"), {}
    expected = {"brightening": [], "hosted": [], "unmatched": []}
    for alert in table.drop_columns("timestamp").to_pylist():
        now, history = alert["candidate"], [old for old in alert["prv_candidates"] or [] if old["magpsf"] is not None]
        earlier = [old["magpsf"] for old in history if old["fid"] == now["fid"]]
        expected["brightening"].append(bool(earlier) and now["magpsf"] < min(earlier) and now["isdiffpos"] in "t1")
        expected["hosted"].append(dict(alert["mangrove"] or []).get("HyperLEDA_name") not in (None, "None"))
        passes = alert["cdsxmatch"] == "Unknown" and len(history) >= 2
        expected["unmatched"].append(passes and abs(now["jd"] - last.get(alert["objectId"], 0)) >= 0.5)
        if expected["unmatched"][-1]:
            last[alert["objectId"]] = now["jd"]
    selected("ztf.yaml", table, expected)


def test_dimuon_mass(data):
    menu = load_menu(ROOT / "examples" / "dimuon.yaml").document()
    kept = es.Trigger(menu | {"paths": {"all": {}}}).run(data / "cms-dimuon.csv").kept
    assert kept.num_rows == 10_851
    np.testing.assert_allclose(kept["sieve_mass"], kept["M"], atol=0.01, rtol=0)
    paths = es.Trigger(menu).run(data / "cms-dimuon.csv").counts["paths"]
    mass, opposite = kept["sieve_mass"].to_numpy(), kept["Q1"].to_numpy() != kept["Q2"].to_numpy()
    assert paths["z"]["kept"] == (opposite & (mass > 80) & (mass < 100)).sum()


def job(name, data, server):
    """The numbers that a script prints, line by line."""
    command = [sys.executable, ROOT / "examples" / f"{name}.py", data]
    output = subprocess.check_output(command, env=os.environ | {"EVENTSIEVE_URL": server.url}, text=True)
    print(output)
    return [[float(number) for number in re.findall(r"\d+(?:\.\d+)?", line)] for line in output.splitlines()]


def test_the_physics_job(data, server):
    (auc,), (would_keep,), (kept,), (purity,) = job("physics", data, server)
    assert 0.86 < auc < 0.93
    assert [would_keep, kept] == pytest.approx([500, 500], rel=0.25)
    assert purity > 70  # Half the stream is signal.


def test_the_astronomy_job(data, server):
    (alerts, seen), (picked, unusual), (purity,) = job("astronomy", data, server)
    assert 0 < alerts < seen == 57
    assert picked == pytest.approx(500, rel=0.25)
    assert 15 < unusual < 50
    assert purity > 80


def test_the_transactions_job(data, server):
    (efficiency, low, high), (version, gained, lost), (restored,) = job("transactions", data, server)
    assert 0.3 < low < efficiency < high < 0.6
    assert (version, restored) == (2, 1)
    assert 0 < gained + lost < 10
