"""Menus on pairs and triples: the tasks of examples/adl.yaml, and a small one with two paths."""

import math
import sys

import awkward as ak
import numba
import numpy as np
import yaml
from common import HERE

from .case import JAGGED, Case, with_loop

sys.path.append(str(HERE.parent / "tests" / "support"))
import adl

MENU = yaml.safe_load((HERE.parent / "examples" / "adl.yaml").read_text())
KINEMATICS = "{0}_pt[] {0}_pt {0}_eta {0}_phi {0}_mass"
JETS, MUONS, ELECTRONS = (KINEMATICS.format(name) for name in ("Jet", "Muon", "Electron"))


@numba.njit(inline="always")
def set_momentum(out, n, pt, eta, phi, mass):
    pt, z = np.float64(pt), pt * math.sinh(np.float64(eta))
    out[n, 0], out[n, 1], out[n, 2] = pt * math.cos(np.float64(phi)), pt * math.sin(np.float64(phi)), z
    out[n, 3] = math.sqrt(pt * pt + z * z + mass * mass)


@numba.njit(inline="always")
def mass_of(p, a, b, c):
    """Row -1 holds zeros."""
    square = (p[a, 3] + p[b, 3] + p[c, 3]) ** 2
    for axis in range(3):
        square -= (p[a, axis] + p[b, axis] + p[c, axis]) ** 2
    return math.sqrt(max(square, 0))


@numba.njit
def task1(kept, met):
    for i in range(len(kept)):
        kept[i] = met[i] > 120


@numba.njit
def task2(kept, jets, pt):
    for i in range(len(kept)):
        for j in range(jets[i], jets[i + 1]):
            kept[i] |= pt[j] > 250


@numba.njit
def task3(kept, jets, pt, eta):
    for i in range(len(kept)):
        for j in range(jets[i], jets[i + 1]):
            kept[i] |= (pt[j] > 200) & (abs(eta[j]) < 1)


@numba.njit
def task4(kept, jets, pt, met):
    for i in range(len(kept)):
        if met[i] > 80:
            hard = 0
            for j in range(jets[i], jets[i + 1]):
                hard += pt[j] > 40
            kept[i] = hard >= 2


@numba.njit
def task5(kept, muons, pt, eta, phi, mass, charge, met):
    p = np.zeros((64, 4))
    for i in range(len(kept)):
        start, count = muons[i], muons[i + 1] - muons[i]
        if met[i] > 30 and count > 1:
            for n in range(count):
                set_momentum(p, n, pt[start + n], eta[start + n], phi[start + n], mass[start + n])
            for a in range(count):
                for b in range(a + 1, count):
                    kept[i] |= charge[start + a] != charge[start + b] and 60 < mass_of(p, a, b, -1) < 120


@numba.njit
def task6(kept, jets, pt, eta, phi, mass, btag):
    p = np.zeros((64, 4))
    for i in range(len(kept)):
        start, count = jets[i], jets[i + 1] - jets[i]
        if count > 2:
            for n in range(count):
                set_momentum(p, n, pt[start + n], eta[start + n], phi[start + n], mass[start + n])
            least, best = np.inf, (0, 0, 0)
            for a in range(count):
                for b in range(a + 1, count):
                    for c in range(b + 1, count):
                        distance = abs(mass_of(p, a, b, c) - 172.5)
                        if distance < least:
                            least, best = distance, (a, b, c)
            a, b, c = best
            hard = (p[a, 0] + p[b, 0] + p[c, 0]) ** 2 + (p[a, 1] + p[b, 1] + p[c, 1]) ** 2 > 200**2
            kept[i] = hard and max(btag[start + a], btag[start + b], btag[start + c]) > 0.9


@numba.njit(inline="always")
def is_near(eta, phi, start, stop, lepton_pt, lepton_eta, lepton_phi):
    near = False
    for n in range(start, stop):
        around = abs(phi - lepton_phi[n])
        around = min(around, 2 * math.pi - around)
        near |= (lepton_pt[n] > 10) & ((eta - lepton_eta[n]) ** 2 + around**2 < 0.16)
    return near


@numba.njit
def task7(kept, jets, pt, eta, phi, muons, mu_pt, mu_eta, mu_phi, electrons, e_pt, e_eta, e_phi):
    for i in range(len(kept)):
        ht = 0.0
        for j in range(jets[i], jets[i + 1]):
            if pt[j] > 30:
                near = is_near(eta[j], phi[j], muons[i], muons[i + 1], mu_pt, mu_eta, mu_phi)
                near |= is_near(eta[j], phi[j], electrons[i], electrons[i + 1], e_pt, e_eta, e_phi)
                ht += 0 if near else pt[j]
        kept[i] = ht > 500


@numba.njit
def task8(kept, muons, mu_pt, mu_eta, mu_phi, mu_mass, mu_q, electrons, e_pt, e_eta, e_phi, e_mass, e_q, met, met_phi):
    p, own = np.zeros((64, 4)), np.zeros((64, 3))
    for i in range(len(kept)):
        if muons[i + 1] - muons[i] + electrons[i + 1] - electrons[i] < 3:
            continue
        count = 0
        for n in range(muons[i], muons[i + 1]):
            set_momentum(p, count, mu_pt[n], mu_eta[n], mu_phi[n], mu_mass[n])
            own[count, 0], own[count, 1], own[count, 2] = mu_pt[n], mu_phi[n], 2 * mu_q[n]
            count += 1
        for n in range(electrons[i], electrons[i + 1]):
            set_momentum(p, count, e_pt[n], e_eta[n], e_phi[n], e_mass[n])
            own[count, 0], own[count, 1], own[count, 2] = e_pt[n], e_phi[n], e_q[n]
            count += 1
        least, best, third = np.inf, (-1, -1), -1
        for a in range(count):
            for b in range(a + 1, count):
                distance = abs(mass_of(p, a, b, -1) - 91.2)
                if own[a, 2] + own[b, 2] == 0 and distance < least:
                    least, best = distance, (a, b)
        for n in range(count if best[0] >= 0 else 0):
            if n != best[0] and n != best[1] and own[n, 0] > own[third, 0]:
                third = n
        kept[i] = 2 * own[third, 0] * met[i] * (1 - math.cos(own[third, 1] - met_phi[i])) > 80**2


LOOPS = {
    task1: "MET_pt",
    task2: "Jet_pt[] Jet_pt",
    task3: "Jet_pt[] Jet_pt Jet_eta",
    task4: "Jet_pt[] Jet_pt MET_pt",
    task5: f"{MUONS} Muon_charge MET_pt",
    task6: f"{JETS} Jet_btagDeepB",
    task7: " ".join(names.rpartition(" ")[0] for names in (JETS, MUONS, ELECTRONS)),
    task8: f"{MUONS} Muon_charge {ELECTRONS} Electron_charge MET_pt MET_phi",
}


def tasks():
    for loop, names in LOOPS.items():
        task = loop.__name__
        menu = MENU | {"paths": {task: MENU["paths"][task]}}
        peers = {"Awkward Array": lambda table, task=task: table.filter(adl.passes(task, table))}
        yield Case(f"ADL task {task[-1]}", menu, adl.events, peers, {200_000: 3}, loop=with_loop(loop, *names.split()))


@numba.njit
def z_or_ht(kept, muons, pt, eta, phi, mass, charge, met, jets, jet_pt):
    task5(kept, muons, pt, eta, phi, mass, charge, met)
    for i in range(len(kept)):
        ht = 0.0
        for j in range(jets[i], jets[i + 1]):
            ht += jet_pt[j] * (jet_pt[j] > 30)
        kept[i] |= ht > 500


def two_paths():
    def with_awkward(table):
        e = ak.from_arrow(table, generate_bitmasks=False)
        return table.filter(ak.to_numpy(adl.task5(e) | (ak.sum(e.Jet_pt[e.Jet_pt > 30], axis=1) > 500)))

    menu = {"paths": {"z": MENU["paths"]["task5"], "ht": {"when": "sum(Jet_pt[Jet_pt > 30]) > 500"}}}
    loop = with_loop(z_or_ht, *LOOPS[task5].split(), "Jet_pt[]", "Jet_pt")
    return Case("2 jagged paths", menu, adl.events, {"Awkward Array": with_awkward}, JAGGED, loop=loop)
