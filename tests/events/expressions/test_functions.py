"""Text, times, physics and the sky, against the standard library and NumPy."""

import ipaddress
import random
import re
from datetime import UTC, datetime

import numpy as np
import pyarrow as pa
import pytest

import eventsieve as es


def values(form, columns):
    menu = {"define": {"v": form}, "store": ["v"], "paths": {"all": {}}}
    return es.Trigger(menu).run(pa.table(columns)).kept["sieve_v"].to_pylist()


def test_text_functions_agree_with_python():
    draw = random.Random(0)
    texts = ["".join(draw.choices("aAbÉé 1.", k=draw.randrange(12))) for _ in range(300)]
    parts = ["".join(draw.choices("abé", k=draw.randrange(3))) for _ in texts]
    twins = {
        "p in t": lambda t, p: p in t,
        "'a b' not in t": lambda t, p: "a b" not in t,
        "t.startswith(p)": str.startswith,
        "t.endswith(('a', 'é1'))": lambda t, p: t.endswith(("a", "é1")),
        "t.lower()": lambda t, p: t.lower(),
        "len(t)": lambda t, p: len(t),
        "t <= p": lambda t, p: t <= p,
        "matches(t.lower(), '^a+.?é')": lambda t, p: bool(re.search("^a+.?é", t.lower())),
    }
    for form, twin in twins.items():
        assert values(form, {"t": texts, "p": parts}) == list(map(twin, texts, parts)), form
    assert values("float(t)", {"t": [" 1.5", "-2e3", "1,5", "", None]}) == [1.5, -2000, None, None, None]


@pytest.mark.parametrize("network", ["10.0.0.0/8", "192.168.1.128/25", "0.0.0.0/0", "2001:db8::/32", "::1/128"])
def test_networks_agree_with_ipaddress(network):
    addresses = ["10.255.0.1", "11.0.0.0", "192.168.1.127", "192.168.1.128", "2001:db8::5", "2001:db9::", "::1"]
    wanted = [ipaddress.ip_address(address) in ipaddress.ip_network(network) for address in addresses]
    assert values(f"in_network(ip, '{network}')", {"ip": [*addresses, "10.1", None]}) == [*wanted, None, None]


def test_times_agree_with_datetime():
    seconds = [random.Random(n).randrange(-(10**9), 4 * 10**9) for n in range(100)]
    moments = [datetime.fromtimestamp(each, UTC) for each in seconds]
    columns = {"s": seconds, "ms": [1000.0 * each for each in seconds]}
    columns["day"] = [moment.strftime("%d/%m/%Y %H") for moment in moments]
    assert values("time(s, 's')", columns) == values("time(ms, 'ms')", columns) == moments
    assert values("hour(time(day, '%d/%m/%Y %H'))", columns) == [moment.hour for moment in moments]
    assert values("weekday(time(s, 's'))", columns) == [moment.weekday() for moment in moments]
    assert values("time(jd, 'jd')", {"jd": [2451545.0]}) == [datetime(2000, 1, 1, 12, tzinfo=UTC)]
    assert values("time(day, '%d/%m/%Y')", {"day": ["31/02/2026", "?"]}) == [None, None]


def test_particles_agree_with_four_vectors():
    pt, eta, phi, mass = np.random.default_rng(0).uniform([1, -4, -3.1, 0], [99, 4, 3.1, 9], (50, 3, 4)).T
    columns = {f"P_{name}": own.T.tolist() for name, own in {"pt": pt, "eta": eta, "phi": phi, "mass": mass}.items()}
    momenta = np.array([pt * np.cos(phi), pt * np.sin(phi), pt * np.sinh(eta)])
    energy, total = np.hypot(pt * np.cosh(eta), mass).sum(0), momenta.sum(1)
    around = np.angle(np.exp(1j * (phi[0] - phi[1])))
    assert values("mass(P[0], P[1], P[2])", columns) == pytest.approx(np.sqrt(energy**2 - (total**2).sum(0)))
    assert values("pt(P[0], P[1], P[2])", columns) == pytest.approx(np.hypot(*total[:2]))
    assert values("delta_phi(P_phi[0], P_phi[1])", columns) == pytest.approx(around)
    assert values("delta_r(P[0], P[1])", columns) == pytest.approx(np.hypot(eta[0] - eta[1], around))


def test_separation_is_the_angle_between_unit_vectors():
    places = np.random.default_rng(0).uniform([0, -90] * 2, [360, 90] * 2, (50, 4)).T
    ra, dec = np.radians(places[::2]), np.radians(places[1::2])
    units = np.array([np.cos(dec) * np.cos(ra), np.cos(dec) * np.sin(ra), np.sin(dec)])
    wanted = np.degrees(np.arccos(units.prod(1).sum(0)))
    assert values("separation(a, b, c, d)", dict(zip("abcd", places, strict=True))) == pytest.approx(wanted)
    assert values("separation(a, 0, 0, 0) * 3600", {"a": [360 - 1 / 3600]}) == pytest.approx([1])
