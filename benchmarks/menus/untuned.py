"""Two menus that nothing was tuned to."""

import awkward as ak
import numpy as np
import polars as pl
import pyarrow as pa

from .case import FLAT, JAGGED, Case, with_sql


def alerts():
    def events(count):
        random = np.random.default_rng(0)
        fields = {"magpsf": random.normal(19, 1, count), "sigmapsf": random.exponential(0.1, count)}
        fields |= {
            "rb": random.beta(2, 2, count),
            "sgscore": random.random(count),
            "distnr": random.exponential(2, count),
        }
        fields = {name: values.astype(np.float32) for name, values in fields.items()}
        fields |= {"ra": random.uniform(0, 360, count), "dec": random.uniform(-30, 90, count)}
        fields["ndethist"] = random.geometric(0.05, count).astype(np.int32)
        candidate = pa.StructArray.from_arrays(list(fields.values()), list(fields))
        return pa.table({"candid": 10**18 + np.arange(count), "candidate": candidate})

    menu = {"id": "candid", "define": {"c": "candidate", "real": "c.rb > 0.65 and c.sigmapsf < 0.2"}}
    menu["paths"] = {
        "bright": {"when": "real and c.magpsf < 16.5"},
        "new": {"when": "real and c.ndethist <= 2 and c.distnr > 4 and c.sgscore < 0.4"},
        "nuclear": {"when": "real and c.distnr < 0.1 and c.sgscore < 0.3", "prescale": 2},
        "field": {"when": "20 < c.dec < 24 and separation(c.ra, c.dec, 83.6, 22.0) < 2"},
        "flux": {"when": "real and c.sgscore > 0.9 and 10 ** (0.4 * (23.9 - c.magpsf)) > 400"},
        "zero_bias": {"prescale": 500},
    }
    near = np.sin(np.radians(22)), np.cos(np.radians(22)), np.cos(np.radians(2))

    def passes(c, candid):
        real = (c["rb"] > 0.65) & (c["sigmapsf"] < 0.2)
        new = (c["ndethist"] <= 2) & (c["distnr"] > 4) & (c["sgscore"] < 0.4)
        nuclear = (c["distnr"] < 0.1) & (c["sgscore"] < 0.3) & (candid % 2 == 0)
        flux = (c["sgscore"] > 0.9) & (c["magpsf"] < 23.9 - 2.5 * np.log10(400))
        return (real & ((c["magpsf"] < 16.5) | new | nuclear | flux)) | (candid % 500 == 0)

    def in_field(ra, dec):
        ra, dec = (ra - 83.6) * (np.pi / 180), dec * (np.pi / 180)
        return np.sin(dec) * near[0] + np.cos(dec) * near[1] * np.cos(ra) > near[2]

    def by_hand(table):
        (batch,) = table.to_batches()
        c = {
            field.name: own.to_numpy()
            for field, own in zip(batch["candidate"].type, batch["candidate"].flatten(), strict=True)
        }
        kept, strip = passes(c, batch["candid"].to_numpy()), np.flatnonzero((c["dec"] > 20) & (c["dec"] < 24))
        kept[strip] |= in_field(c["ra"][strip], c["dec"][strip])
        return batch.take(np.flatnonzero(kept))

    sql = f"""candid % 500 = 0 OR (c.rb > 0.65 AND c.sigmapsf < 0.2 AND (c.magpsf < 16.5
        OR (c.ndethist <= 2 AND c.distnr > 4 AND c.sgscore < 0.4)
        OR (c.distnr < 0.1 AND c.sgscore < 0.3 AND candid % 2 = 0)
        OR (c.sgscore > 0.9 AND c.magpsf < 23.9 - 2.5 * log10(400)))) OR (c.dec BETWEEN 20 AND 24 AND
        sin(radians(c.dec)) * {near[0]} + cos(radians(c.dec)) * {near[1]} * cos(radians(c.ra - 83.6)) > {near[2]})"""
    c = {field.name: pl.col("candidate").struct[field.name] for field in events(1)["candidate"].type}
    peers = with_sql(sql.replace("c.", "candidate."), passes(c, pl.col("candid")) | in_field(c["ra"], c["dec"]))
    return Case("6 paths on structs (untuned)", menu, events, peers | {"NumPy": by_hand}, FLAT)


def waveforms():
    def events(count):
        random = np.random.default_rng(0)
        offsets = np.append(0, random.integers(8, 33, count).cumsum()).astype(np.int32)
        samples = (100 + 5 * random.standard_t(5, offsets[-1])).astype(np.int16)
        return pa.table({"channel": random.integers(0, 64, count), "adc": pa.ListArray.from_arrays(offsets, samples)})

    paths = {
        "peak": {"when": "max(adc) - mean(adc[:4]) > 50"},
        "noisy": {"when": "std(adc) > 14"},
        "wide": {"when": "count(adc > 115) >= 4"},
        "dip": {"when": "channel < 8 and min(adc) < 70"},
        "drift": {"when": "abs(adc[-1] - adc[0]) > 45"},
    }

    def with_awkward(table):
        e = ak.from_arrow(table, generate_bitmasks=False)
        peak = ak.max(e.adc, axis=1, mask_identity=False) - ak.mean(e.adc[:, :4], axis=1) > 50
        dip = (e.channel < 8) & (ak.min(e.adc, axis=1, mask_identity=False) < 70)
        others = (
            (ak.std(e.adc, axis=1) > 14) | (ak.sum(e.adc > 115, axis=1) >= 4) | (abs(e.adc[:, -1] - e.adc[:, 0]) > 45)
        )
        return table.filter(ak.to_numpy(peak | dip | others))

    adc = pl.col("adc").list
    condition = (adc.max() - adc.head(4).list.mean() > 50) | (adc.std(ddof=0) > 14)
    condition |= (adc.eval(pl.element() > 115).list.sum() >= 4) | ((pl.col("channel") < 8) & (adc.min() < 70))
    condition |= (adc.last() - adc.first()).abs() > 45
    peers = {"Awkward Array": with_awkward, "Polars": with_sql("", condition)["Polars"]}
    return Case("5 paths on waveforms (untuned)", {"paths": paths}, events, peers, JAGGED)
