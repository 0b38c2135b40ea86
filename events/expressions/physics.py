"""Functions of particles, and of places on the sky."""

import math
from functools import reduce

from ..errors import Invalid
from . import arithmetic
from .arithmetic import floats, library, sqrt
from .compiler.graph import Node, select
from .values import Fields, Item, Record, Value, fields_of, is_null

_TURN = 2 * math.pi
_sin, _cos = library("sin"), library("cos")


def _record(where: str, item: Item) -> Record:
    if not (isinstance(item, Record) or is_null(item)):
        raise Invalid(f"{where} needs records with pt, eta, phi and mass, such as the j of `for j in Jet`")
    return fields_of(item)


def _wrapped(x: Node, y: Node) -> Node:
    return (x - y) - arithmetic.floor(((x - y) + math.pi) * (1 / _TURN)) * _TURN


def delta_phi(where: str, *angles: Item) -> Value:
    """From -pi to pi. It takes angles, or records with `phi`."""
    return floats(where, _wrapped, *(each.field("phi") if isinstance(each, Record) else each for each in angles))


def delta_r(where: str, first: Item, second: Item) -> Value:
    def distance(eta: Node, other_eta: Node, phi: Node, other_phi: Node) -> Node:
        along, around = eta - other_eta, _wrapped(phi, other_phi)
        return sqrt(along * along + around * around)

    records = _record(where, first), _record(where, second)
    return floats(where, distance, *(record.field(name) for name in ("eta", "phi") for record in records))


def _transverse(where: str, fields: Fields) -> tuple[Value, ...]:
    pt, phi = fields.member("pt"), fields.member("phi")
    return tuple(floats(where, lambda size, angle, part=part: size * part(angle), pt, phi) for part in (_cos, _sin))


def _momentum(where: str, fields: Fields) -> tuple[Value, ...]:
    """px, py, pz and the energy."""

    def along(pt: Node, eta: Node) -> Node:
        growth = library("exp")(eta)  # Several times as quick as sinh, and as exact beside the energy.
        return pt * (growth - growth._lift(1.0) / growth) * 0.5

    pt = fields.member("pt")
    pz = floats(where, along, pt, fields.member("eta"))
    energy = floats(where, lambda t, z, m: sqrt(t * t + z * z + m * m), pt, pz, fields.member("mass"))
    return *_transverse(where, fields), pz, energy


def _summed(where: str, vectors: list[tuple[Value, ...]]) -> list[Value]:
    return [floats(where, lambda *terms: reduce(Node.__add__, terms), *parts) for parts in zip(*vectors, strict=True)]


def mass(where: str, *particles: Item) -> Value:
    def invariant(x: Node, y: Node, z: Node, energy: Node) -> Node:
        square = energy * energy - x * x - y * y - z * z
        return sqrt(select(square < 0.0, 0.0, square))  # Only rounding makes it negative.

    vectors = [_record(where, particle).get(lambda fields: _momentum(where, fields)) for particle in particles]
    return floats(where, invariant, *_summed(where, vectors))


def pt(where: str, *particles: Item) -> Value:
    vectors = [_record(where, particle).get(lambda fields: _transverse(where, fields)) for particle in particles]
    return floats(where, lambda x, y: sqrt(x * x + y * y), *_summed(where, vectors))


def separation(where: str, *degrees: Value) -> Value:
    """By Vincenty's formula, which is exact at any distance."""

    def angle(*places: Node) -> Node:
        ra, dec, other_ra, other_dec = (place * (math.pi / 180) for place in places)
        across = _cos(other_dec) * _sin(other_ra - ra)
        toward = _cos(other_dec) * _cos(other_ra - ra)
        up = _cos(dec) * _sin(other_dec) - _sin(dec) * toward
        ahead = _sin(dec) * _sin(other_dec) + _cos(dec) * toward
        return library("atan2")(sqrt(across * across + up * up), ahead) * (180 / math.pi)

    return floats(where, angle, *degrees)
