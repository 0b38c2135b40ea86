import itertools
import random

import numpy as np
import pyarrow as pa
import pytest

import eventsieve as es


def truth(when, columns, **menu):
    """True, False or None for each event."""
    table = pa.table(columns)
    result = es.Trigger({"paths": {"p": {"when": when}}} | menu).run(table.append_column("row", [range(len(table))]))
    kept, errors = set(result.kept["row"].to_pylist()), set(result.errors["row"].to_pylist())
    return [None if row in errors else row in kept for row in range(len(table))]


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
        (
            "x in [1, 2**53 + 1] and s not in ('a', 'b')",
            {"x": [2**53, 2**53 + 1, 1, None], "s": ["c", "c", "a", "c"]},
            [False, True, False, None],
        ),
        ("x & 6 == 2 and bit(x, 0) and x >> 1 | 4 == 5", {"x": [3.0, 7.0, 2.0, 3.5]}, [True, False, False, None]),
        ("(x > 1) & ~(x > 2)", {"x": [1, 2, 3]}, [False, True, False]),
        (
            "fill(x, 5) > 4 and not is_missing(s)",
            {"x": [None, 1.0, np.nan], "s": ["a", "a", None]},
            [True, False, False],
        ),
        ("fill(s, 'b') == 'b'", {"s": ["a", None]}, [False, True]),
        ("abs(hypot(x, 4) - sqrt(25)) < 1e-9 and max(x, 0) < pi", {"x": [3, 2]}, [True, False]),
        ("t >= '2026-01-02'", {"t": pa.array([1767311999, 1767312000], pa.timestamp("s"))}, [False, True]),
        (
            "time(t) - time('2026-01-01') > duration('12h')",
            {"t": ["2026-01-01T13:00Z", "2026-01-01T13:00+02:00", "?"]},
            [True, False, None],
        ),
        ("s.a.b > 1", {"s": [{"a": {"b": 2}}, {"a": {"b": 1}}, {"a": None}, None]}, [True, False, None, None]),
        (
            "m['k'] > 1",
            {"m": pa.array([[("k", 2)], [("j", 2)], None], pa.map_(pa.string(), pa.int8()))},
            [True, False, False],
        ),
        ("'a' in tags", {"tags": [["b", "a"], [None], None]}, [True, False, False]),
        ("max(ids) == 2**53 + 1", {"ids": [[2**53 + 1, None], [2**53], []]}, [True, False, False]),
        ("not x[1] > 0", {"x": [[1, 1], [1], None]}, [False, True, True]),
        ("sum(x[x > 0]) > 0", {"x": [[1.0, np.nan], [1.0, None]]}, [None, True]),
        ("any(x > 0)", {"x": [[1.0, np.nan], [0.0, np.nan], []]}, [True, None, False]),
        (
            "count(x > y) == 1",
            {"x": pa.array([[1, 3], None, [3, 3]], pa.list_(pa.int8(), 2)), "y": [2, 2, 2]},
            [True, False, False],
        ),
        (
            "j[j.pt > 1][0].tag and count(j) == 2",
            {"j": [[{"pt": 1, "tag": False}, {"pt": 2, "tag": True}], [], None]},
            [True, False, False],
        ),
        ("sum(x * 2) == 0 and count(x[x.pt > 1]) == 0 and not x[0].pt > 1", {"x": pa.nulls(1)}, [True]),
        ("sum(a[b > 0] + b) > 1", {"a": [[1], [1, 2], [], [3]], "b": [[1], [1], [1], [-1]]}, [True, None, None, None]),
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
        ("{y for y in x}", "is not allowed"),
        ("x > 1 & x < 2", "write `and`"),
        ("x[1:] > 1", "is a list"),
        ("sqr(x) > 1", 'character 1 .* did you mean "sqrt"'),
        ("x.real.upper() > 1", "is not allowed"),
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


LISTS = {
    "count(a) >= 2": lambda a, b: len(a) >= 2,
    "count(a > 0) == 1": lambda a, b: sum(x > 0 for x in a) == 1,
    "sum(a[a > 0] * 2) > 3": lambda a, b: sum(2 * x for x in a if x > 0) > 3,
    "mean(a) > 0.5": lambda a, b: bool(a) and sum(a) / len(a) > 0.5,
    "max(a) < 2": lambda a, b: bool(a) and max(a) < 2,
    "min(abs(a - 1)) == 0": lambda a, b: 1 in a,
    "all(a >= 0)": lambda a, b: all(x is not None and x >= 0 for x in b or []),
    "all(not a < 0 or a < -1)": lambda a, b: all(x != -1 for x in a),
    "b[-1] > b[0]": lambda a, b: bool(b) and None not in (b[0], b[-1]) and b[-1] > b[0],
    "a[a != 0][1] > 0": lambda a, b: len(kept := [x for x in a if x]) > 1 and kept[1] > 0,
    "any(first(a) == -second(a) and first(a) > 0)": lambda a, b: any(
        x == -y > 0 for x, y in itertools.combinations(a, 2)
    ),
}


@pytest.mark.parametrize("kind", [pa.list_(pa.float32()), pa.large_list(pa.int64()), pa.list_view(pa.int8())])
def test_lists_agree_with_plain_python(kind):
    draw = random.Random(0)
    lists = [
        None if draw.random() < 0.1 else draw.choices([-2, -1, 0, 1, 2, None], k=draw.randrange(5)) for _ in range(303)
    ]
    columns, lists = {"a": pa.array(lists, kind)[3:], "b": pa.array(lists, kind)[3:], "n": range(300)}, lists[3:]
    for when, twin in LISTS.items():
        expected = [twin([x for x in each or [] if x is not None], each) for each in lists]
        assert truth(when, columns) == expected, when
        some = [(n % 20 == 0 and passes) or (n % 30 == 0 and not passes) for n, passes in enumerate(expected)]
        assert truth("n % 20 == 0 and d or n % 30 == 0 and not d", columns, define={"d": when}) == some, when


@pytest.mark.parametrize(
    ("when", "cause"),
    [
        ("a > 1", "`a > 1` is a list; make one value"),
        ("sum(x) > 1", r"`sum\(x\)` needs a list"),
        ("s.magpfs > 1", 'no field "magpfs"; did you mean "magpsf"'),
        ("s > 1", "has fields or keys"),
        ("x.y > 1", 'has no field "y"'),
    ],
)
def test_what_does_not_fit_the_columns_is_named(when, cause):
    with pytest.raises(es.SieveError, match=cause):
        truth(when, {"a": [[1, 2]], "x": [1], "s": [{"magpsf": 1}]})


def test_lists_of_different_lengths_are_an_error_of_that_event_alone():
    result = es.Trigger({"paths": {"p": {"when": "any(a > b)"}}}).run({"a": [[2], [2, 2]], "b": [[1], [1]]})
    assert result.kept["a"].to_pylist() == [[2]]
    assert "lists that differ in length" in result.errors["sieve_error"][0].as_py()


def test_an_unknown_column_suggests_the_near_name():
    with pytest.raises(es.SieveError, match=r'path "p": no column "fAlfa"; did you mean "fAlpha"\?'):
        truth("fAlfa < 10", {"fAlpha": [1.0]})


def test_definitions_may_use_each_other_but_not_in_a_circle():
    assert truth("b > 4", {"x": [1, 2]}, define={"b": "a + a", "a": "x + 1"}) == [False, True]
    with pytest.raises(es.SieveError, match="circle: a -> b -> a"):
        truth("a > 4", {"x": [1]}, define={"a": "b", "b": "a"})


def test_a_map_entry_is_the_last_with_its_key():
    maps = [[("k", 9)], [("k", 0), ("j", 0), ("k", 2)], None, [], [("j", 2)], [("k", None)], [("k", 2)], [("k", 1)]]
    column = pa.array(maps, pa.map_(pa.string(), pa.int8()))[1:]
    assert truth('m["k"] == 2', {"m": column}) == [True, False, False, False, False, True, False]


@pytest.mark.parametrize("when", [r'col("\ud800") > 0', r'm["\ud800"] > 0', r'jet["\ud800"] > 0', r's == "\ud800"'])
def test_half_a_character_is_refused(when):
    columns = {"m": pa.array([[]], pa.map_(pa.string(), pa.int8())), "jet": [{"pt": 1}], "s": ["a"]}
    with pytest.raises(es.SieveError):
        truth(when, columns)


NO_MUON = {"Jet_eta": [[0.1, 2.0]], "Jet_pt": [[50.0, 20.0]], "Muon_eta": pa.array([[]], pa.list_(pa.float64()))}


@pytest.mark.parametrize(
    ("when", "expected"),
    [
        ("any(not (count(Muon_eta) > 0 and abs(Jet_eta - Muon_eta[0]) < 0.4))", True),
        ("all(Jet_eta < Muon_eta[0])", False),
        ("Muon_eta[0] not in [1]", False),
        ("(Muon_eta[0] > 0) + (Jet_pt[0] > 10) >= 1", True),
    ],
)
def test_a_comparison_with_what_is_absent_is_an_ordinary_false(when, expected):
    assert truth(when, NO_MUON) == [expected]


@pytest.mark.parametrize(
    ("when", "cause"),
    [
        ("any(Jet_eta - Muon_eta > 0)", r"for a in Jet for b in Muon.*zip\(Jet, Muon\)"),
        ('ts > time("2026-01-01")', r'time\(ts, "s"\)'),
        ('ip in ["10.0.0.0/8"]', r'in_network\(ip, "10.0.0.0/8"\)'),
        ("sort(Jet_pt)[0] > 1", 'did you mean "sorted"'),
    ],
)
def test_a_likely_slip_is_refused_with_its_mend(when, cause):
    with pytest.raises(es.SieveError, match=cause):
        truth(when, NO_MUON | {"Muon_pt": NO_MUON["Muon_eta"], "ts": [1780000000], "ip": ["10.1.1.1"]})


def test_large_ids_stay_exact():
    ids = [170_000_000_000_000_000 + n for n in range(1000)]
    assert truth("id % 113 == 0", {"id": ids}) == [each % 113 == 0 for each in ids]
    menu = {"paths": {"p": {"once_per": {"key": "fill(a, b)", "within": "1h"}}}}
    assert len(es.Trigger(menu).run({"a": pa.nulls(1000, "int64"), "b": ids}).kept) == 1000


def test_times_in_a_csv_file_are_compared_as_times(tmp_path):
    (tmp_path / "t.csv").write_text("n,t\n0,2026-03-05T13:00:00+05:00\n1,2026-03-05 12:30:00\n2,2026-03-05T12:00:30Z\n")
    trigger = es.Trigger({"paths": {"p": {"when": 't > "2026-03-05T12:00Z"'}}})
    assert trigger.run(tmp_path / "t.csv").kept["n"].to_pylist() == [1, 2]


def test_an_event_with_too_many_pairs_is_an_error_and_its_neighbours_are_judged():
    lists = [[1.0, 2.0], list(range(7000)), [1.0]]
    result = es.Trigger({"paths": {"p": {"when": "count(first(x) < second(x)) > 0"}}}).run({"x": lists})
    assert result.kept["x"].to_pylist() == [[1.0, 2.0]]
    assert len(result.errors["x"][0]) == 7000
    assert "its lists are too long" in result.errors["sieve_error"][0].as_py()


def test_a_batch_with_too_many_pairs_is_refused():
    table = pa.table({"x": pa.ListArray.from_arrays(np.arange(101, dtype=np.int32) * 5000, np.ones(500_000, "i1"))})
    with pytest.raises(es.SieveError, match="steps through their pairs"):
        es.Trigger({"paths": {"p": {"when": "count(a < b for a in x for b in x[:3000]) > 0"}}}).run(table)
