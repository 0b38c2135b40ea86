"""Menus on columns of numbers."""

import common
import numpy as np
import polars as pl
import pyarrow as pa
from common import FEATURES

from .case import FLAT, Case, with_numpy, with_sql


def linear(columns, weights):
    total = columns[FEATURES[0]] * weights[0]
    for name, weight in zip(FEATURES[1:], weights[1:], strict=True):
        total += columns[name] * weight
    return total


def linear_sql(weights):
    return " + ".join(f"{name} * {weight:.9e}::FLOAT" for name, weight in zip(FEATURES, weights, strict=True))


def linear_polars(weights):
    return linear({name: pl.col(name) for name in FEATURES}, weights.tolist())


def one_path():
    weights, _, cut = common.folded()
    peers = with_numpy(lambda e: linear(e, weights) >= cut, FEATURES)
    peers |= with_sql(f"{linear_sql(weights)} >= {cut}", linear_polars(weights) >= cut)
    targets = dict.fromkeys([100_000, 1_000_000, 4_000_000], 2)
    return Case("one logistic path", common.menu(), common.events, peers, targets, {"m": common.logistic()})


def advised():
    weights, _, cut = common.folded()
    menu = {"id": "event", "models": {"m": "m"}, "define": {"r": "hypot(x1, x2)"}}
    menu["paths"] = {
        "signal": {"when": f"x0 > -1 and m.score >= {common.threshold()!r}"},
        "best": {"rank": "m.score", "keep": "100/s"},
        "wide": {"when": "r > 3 and abs(x3) < 2", "prescale": 10},
        "tail": {"when": "x4 > 3.5 or x5 < -3.5"},
        "zero_bias": {"prescale": 10_000},
    }

    def passes(e, score):
        wide = (e["x1"] * e["x1"] + e["x2"] * e["x2"] > 9) & (abs(e["x3"]) < 2) & (e["event"] % 10 == 0)
        tail = (e["x4"] > 3.5) | (e["x5"] < -3.5)
        return ((e["x0"] > -1) & (score >= cut)) | (score >= cut + 2) | wide | tail | (e["event"] % 10_000 == 0)

    score = linear_sql(weights)
    sql = f"""(x0 > -1 AND {score} >= {cut}) OR {score} >= {cut + 2} OR x4 > 3.5 OR x5 < -3.5 OR event % 10000 = 0
        OR (x1 * x1 + x2 * x2 > 9 AND abs(x3) < 2 AND event % 10 = 0)"""
    names = [*FEATURES, "event"]
    peers = with_numpy(lambda e: passes(e, linear(e, weights)), names)
    peers |= with_sql(sql, passes({name: pl.col(name) for name in names}, linear_polars(weights)))

    def events(count):
        return common.events(count).append_column("event", [np.arange(count)])

    return Case("model, budget and prescales", menu, events, peers, FLAT, {"m": common.logistic()})


def dimuons():
    def events(count):
        random = np.random.default_rng(0)
        columns = {"run": np.full(count, 165_617, np.int32), "event": 74_000_000 + np.arange(count)}
        for n in "12":
            columns |= {f"pt{n}": 3 + random.exponential(9, count), f"eta{n}": random.normal(0, 1.3, count)}
            columns |= {f"phi{n}": random.uniform(-np.pi, np.pi, count), f"iso{n}": random.exponential(0.5, count)}
            columns[f"q{n}"] = random.choice(np.int8([-1, 1]), count)
        return pa.table(columns)

    menu = {"id": ["run", "event"]}
    menu["define"] = {
        "m": "sqrt(2 * pt1 * pt2 * (cosh(eta1 - eta2) - cos(phi1 - phi2)))",
        "opposite": "q1 != q2",
        "isolated": "iso1 < 0.15 and iso2 < 0.15",
    }
    menu["paths"] = {
        "z": {"when": "opposite and isolated and 81 < m < 101"},
        "jpsi": {"when": "opposite and 2.9 < m < 3.3"},
        "upsilon": {"when": "opposite and 9 < m < 10.6", "prescale": 5},
        "heavy": {"when": "min(pt1, pt2) > 20 and m > 300"},
        "same_sign": {"when": "not opposite and isolated and m > 60"},
        "single": {"when": "max(pt1, pt2) > 70"},
        "forward": {"when": "abs(eta1) > 2.4 and abs(eta2) > 2.4", "prescale": 4},
        "zero_bias": {"prescale": 1000},
    }

    def passes(e):
        m2 = 2 * e["pt1"] * e["pt2"] * (np.cosh(e["eta1"] - e["eta2"]) - np.cos(e["phi1"] - e["phi2"]))
        opposite, isolated, event = e["q1"] != e["q2"], (e["iso1"] < 0.15) & (e["iso2"] < 0.15), e["event"]
        resonant = (isolated & (m2 > 81**2) & (m2 < 101**2)) | ((m2 > 2.9**2) & (m2 < 3.3**2))
        resonant |= (m2 > 81) & (m2 < 10.6**2) & (event % 5 == 0)
        heavy = ((e["pt1"] > 20) & (e["pt2"] > 20) & (m2 > 300**2)) | (~opposite & isolated & (m2 > 3600))
        forward = (abs(e["eta1"]) > 2.4) & (abs(e["eta2"]) > 2.4) & (event % 4 == 0)
        return (opposite & resonant) | heavy | (e["pt1"] > 70) | (e["pt2"] > 70) | forward | (event % 1000 == 0)

    m, isolated = "sqrt(2 * pt1 * pt2 * (cosh(eta1 - eta2) - cos(phi1 - phi2)))", "iso1 < 0.15 AND iso2 < 0.15"
    sql = f"""(q1 != q2 AND (({isolated} AND {m} BETWEEN 81 AND 101) OR {m} BETWEEN 2.9 AND 3.3
        OR (event % 5 = 0 AND {m} BETWEEN 9 AND 10.6))) OR (least(pt1, pt2) > 20 AND {m} > 300)
        OR (q1 = q2 AND {isolated} AND {m} > 60) OR greatest(pt1, pt2) > 70
        OR (abs(eta1) > 2.4 AND abs(eta2) > 2.4 AND event % 4 = 0) OR event % 1000 = 0"""
    names = events(1).column_names[1:]
    peers = with_numpy(passes, names) | with_sql(sql, passes({name: pl.col(name) for name in names}))
    return Case("8 paths of trigonometry", menu, events, peers, FLAT)


def telemetry():
    watched = list(range(7, 50_000, 250))

    def events(count):
        random = np.random.default_rng(0)
        columns = {"id": 17 * 10**16 + np.arange(count), "device": random.integers(0, 50_000, count, np.int32)}
        columns["flags"] = np.bitwise_and.reduce(random.integers(0, 1 << 16, (4, count), np.uint16))
        columns["status"] = random.choice(np.int16([200, 404, 500, 503]), count, p=[0.97, 0.02, 0.005, 0.005])
        columns |= {name: random.lognormal(7, 1, count).astype(np.int64) for name in ("sent", "received")}
        columns |= {"latency": random.exponential(40, count), "heat": random.normal(50, 8, count).astype(np.float32)}
        return pa.table(columns)

    menu = {"id": "id"}
    menu["paths"] = {
        "failed": {"when": "status in [500, 503] and latency > 50"},
        "missing": {"when": "status == 404", "prescale": 20},
        "alarm": {"when": "flags & 6 == 6 and not bit(flags, 0)"},
        "watched": {"when": f"device in {watched}"},
        "lopsided": {"when": "sent > 100 * received"},
        "bulky": {"when": "sent + received > 40000"},
        "hot": {"when": "heat > 78 or heat < 22"},
        "slow": {"when": "latency > 100", "rank": "latency", "keep": "0.1%"},
        "audit": {"when": "id % 997 == 0"},
        "zero_bias": {"prescale": 1000},
    }

    def passes(e, is_watched):
        failed = ((e["status"] == 500) | (e["status"] == 503)) & (e["latency"] > 50)
        odd = ((e["status"] == 404) & (e["id"] % 20 == 0)) | (e["flags"] & 7 == 6) | is_watched
        sizes = (e["sent"] > 100 * e["received"]) | (e["sent"] + e["received"] > 40_000)
        extreme = (e["heat"] > 78) | (e["heat"] < 22) | (e["latency"] > 376)
        return failed | odd | sizes | extreme | (e["id"] % 997 == 0) | (e["id"] % 1000 == 0)

    sql = f"""(status IN (500, 503) AND latency > 50) OR (status = 404 AND id % 20 = 0) OR flags & 7 = 6
        OR device IN {tuple(watched)} OR sent > 100 * received OR sent + received > 40000 OR heat > 78 OR heat < 22
        OR latency > 376 OR id % 997 = 0 OR id % 1000 = 0"""
    names, lookup = events(1).column_names, np.isin(np.arange(50_000), watched)
    peers = with_numpy(lambda e: passes(e, lookup[e["device"]]), names)
    peers |= with_sql(sql, passes({name: pl.col(name) for name in names}, pl.col("device").is_in(watched)))
    return Case("10 paths of ids and bits", menu, events, peers, FLAT)
