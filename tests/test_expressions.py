import operator
import random

import naive
import numpy as np
import pyarrow as pa
import pytest

import eventsieve as es

COMPARISONS = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
}
ARITHMETIC = {"+": operator.add, "-": operator.sub, "*": operator.mul}


def truth(when, columns, **menu):
    """True, False or None for each event."""
    table = pa.table(columns)
    result = es.Trigger({"paths": {"p": {"when": when}}} | menu).run(table.append_column("row", [range(len(table))]))
    kept, errors = set(result.kept["row"].to_pylist()), set(result.errors["row"].to_pylist())
    return [None if row in errors else row in kept for row in range(len(table))]


def lifted(function, left, right):
    return lambda event: None if None in (left(event), right(event)) else function(left(event), right(event))


def random_number(draw, depth):
    if depth and draw.random() < 0.5:
        (a, left), (b, right), sign = random_number(draw, depth - 1), random_number(draw, depth - 1), draw.choice("+-*")
        return f"({a} {sign} {b})", lifted(ARITHMETIC[sign], left, right)
    if draw.random() < 0.3:
        value = draw.choice([-2, 0, 1, 1.5])
        return str(value), lambda event: value
    name = draw.choice("abcd")
    return name, operator.itemgetter(name)


def random_condition(draw, depth):
    form = draw.choice(["and", "or", "not", "compare", "flag"] if depth else ["compare"])
    if form == "flag":
        return "flag", operator.itemgetter("flag")
    if form == "compare":
        (a, left), (b, right), sign = random_number(draw, 2), random_number(draw, 2), draw.choice(list(COMPARISONS))
        return f"{a} {sign} {b}", lifted(COMPARISONS[sign], left, right)
    (a, left), (b, right) = random_condition(draw, depth - 1), random_condition(draw, depth - 1)
    if form == "not":
        return f"not ({a})", lambda event: None if left(event) is None else not left(event)
    return f"({a}) {form} ({b})", lambda event: (naive.both if form == "and" else naive.either)(
        left(event), right(event)
    )


def test_random_conditions_agree_with_plain_python():
    draw = random.Random(0)
    types = {"a": "float64", "b": "float32", "c": "int64", "d": "int8"}
    columns = {name: pa.array(draw.choices([-2, -1, 0, 1, 2, 3, None], k=80), kind) for name, kind in types.items()}
    columns["flag"] = pa.array(draw.choices([True, False, None], k=80))
    events = pa.table(columns).to_pylist()
    for _ in range(250):
        (text, twin), (shared, shared_twin) = random_condition(draw, 3), random_condition(draw, 2)
        assert truth(text, columns) == list(map(twin, events)), text
        expected = [naive.either(naive.both(twin(e), shared_twin(e)), shared_twin(e)) for e in events]
        assert truth(f"({text}) and s or s", columns, define={"s": shared}) == expected, (text, shared)


@pytest.mark.parametrize(
    ("when", "columns", "expected"),
    [
        ("1 < x <= 3", {"x": [1, 2, 3, 4]}, [False, True, True, False]),
        ("x == 9007199254740993", {"x": [2**53, 2**53 + 1]}, [False, True]),
        ("x == 2**64 - 1", {"x": pa.array([2**64 - 2, 2**64 - 1], "uint64")}, [False, True]),
        ("x > -1", {"x": pa.array([0, 2**64 - 1], "uint64")}, [True, True]),
        ("x < y", {"x": [-1, 2**63 - 1], "y": pa.array([2**64 - 1, 2**63], "uint64")}, [True, True]),
        ("x > y", {"x": [2**53 + 1, 2**53], "y": [2.0**53, 2.0**53]}, [True, False]),
        ("x == 0.1 and -x == -0.1", {"x": pa.array([0.1, 0.2], "float32")}, [True, False]),
        ("x / y > 1", {"x": [1.0, 0.0, np.nan], "y": [0, 0, 1]}, [True, None, None]),
        ("x ** 0 == 1", {"x": [2.0, None]}, [True, None]),
        ("x % 3 == 1 and abs(x) // 2 == 1", {"x": [-2, 4]}, [True, False]),
        ("(x > 0) + (y > 0) >= 2", {"x": [1, 1, None], "y": [1, 0, 1]}, [True, False, None]),
        ('col("a b") > 1 and µ > 0', {"a b": [1, 2], "µ": [1, 1]}, [False, True]),
        ('kind == "mu"', {"kind": pa.array(["mu", "e", None]).dictionary_encode()}, [True, False, None]),
        ('"mu" != kind', {"kind": pa.array(["mu", "e"], pa.string_view())}, [False, True]),
        ('x == "a" or x > 1 or x', {"x": pa.nulls(1)}, [None]),
        ("flag == true", {"flag": [True, False]}, [True, False]),
        ("x > 1  # a comment\n and x < 3", {"x": [2, 3]}, [True, False]),
    ],
)
def test_comparisons_mean_what_they_say(when, columns, expected):
    assert truth(when, columns) == expected


@pytest.mark.parametrize(
    ("when", "cause"),
    [
        ("__import__('os').system('true')", "is not allowed"),
        ("x.__class__ > 1", "is not allowed"),
        ("[y for y in x]", "is not allowed"),
        ("(x > 1) & (x < 2)", "write `and`"),
        ("x > 9**9**9**9", "no finite value"),
        ("x > 1 / 0", "no finite value"),
        ("-" * 5000 + "x > 1", "nested"),
        ("(" * 2000 + "x" + ")" * 2000, "cannot read"),
        ("x = 1", "cannot read `x = 1`"),
        ("x + 1", "is a number, not a condition"),
        ("x + 'a' > 1", "uses text where a number is needed"),
        ("m.score > 1", 'no model "m"'),
    ],
)
def test_what_is_not_the_language_is_refused_before_any_event(when, cause):
    with pytest.raises(es.SieveError, match=f'path "p": .*{cause}'):
        es.Trigger({"paths": {"p": {"when": when}}})


def test_an_unknown_column_suggests_the_near_name():
    with pytest.raises(es.SieveError, match=r'path "p": no column "fAlfa"; did you mean "fAlpha"\?'):
        truth("fAlfa < 10", {"fAlpha": [1.0]})


def test_definitions_may_use_each_other_but_not_in_a_circle():
    assert truth("b > 4", {"x": [1, 2]}, define={"b": "a + a", "a": "x + 1"}) == [False, True]
    with pytest.raises(es.SieveError, match="circle: a -> b -> a"):
        truth("a > 4", {"x": [1]}, define={"a": "b", "b": "a"})
