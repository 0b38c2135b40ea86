"""The language in plain Python, one event at a time, and random expressions to try on it.

`python twin.py FIRST LAST` compares it with a trigger in those rounds; each is its own seed.
"""

import ast
import itertools
import math
import operator
import random
import re
import sys

import numpy as np
import pyarrow as pa

import eventsieve as es

UNKNOWN, ABSENT = type("Unknown", (), {})(), type("Absent", (), {})()
#: A list holds pairs of an element and whether it belongs, which may be unknown.
UNKNOWN_LIST = [(UNKNOWN, UNKNOWN)] * 3


def both(*conditions):
    if any(each is False or each is ABSENT for each in conditions):
        return False
    return UNKNOWN if UNKNOWN in conditions else True


def negation(condition):
    return condition if condition is UNKNOWN else not both(condition)


def either(*conditions):
    return negation(both(*map(negation, conditions)))


def strict(function):
    def apply(*values):
        if ABSENT in values or UNKNOWN in values:
            return ABSENT if ABSENT in values else UNKNOWN
        try:
            result = function(*values)
        except ZeroDivisionError:
            return UNKNOWN
        return UNKNOWN if result != result or (type(result) is int and not -(2**63) <= result < 2**64) else result

    return apply


def comparison(function):
    return lambda *values: both(strict(function)(*values))


def divide(x, y):
    with np.errstate(all="ignore"):
        return float(np.float64(x) / np.float64(y))


def reduction(function):
    def apply(elements):
        there = [(value, belongs) for value, belongs in elements if value is not ABSENT]
        return UNKNOWN if any(UNKNOWN in pair for pair in there) else strict(function)([value for value, _ in there])

    return apply


def in_order(function):
    """For what needs to know the place of each element."""

    def apply(*lists, otherwise=UNKNOWN):
        if any(belongs is UNKNOWN for elements in lists for _, belongs in elements):
            return otherwise
        return function(*([value for value, _ in elements] for elements in lists))

    return apply


def listed(values):
    return [(value, True) for value in values]


def keyed(elements, key):
    triples = [(value, key(value), belongs) for value, belongs in elements]
    return [
        (value, own, UNKNOWN if own is UNKNOWN else belongs) for value, own, belongs in triples if own is not ABSENT
    ]


def extreme(function):
    def apply(*items, key=lambda value: value):
        if len(items) > 1:
            return strict(function)(*items)
        triples = keyed(items[0], key)
        if any(belongs is UNKNOWN for *_, belongs in triples):
            return UNKNOWN
        return function(triples, key=operator.itemgetter(1), default=[ABSENT])[0]

    return apply


def ordered(elements, key=lambda value: value, reverse=False):
    triples = sorted(keyed(elements, key), key=lambda each: 0 if each[1] is UNKNOWN else each[1], reverse=reverse)
    return [(value, belongs) for value, _, belongs in triples]


def combinations(elements, count):
    chosen = (list(zip(*each, strict=True)) for each in itertools.combinations(elements, count))
    return [(values, both(*belongs)) for values, belongs in chosen]


OPERATORS = {
    ast.Add: strict(operator.add),
    ast.Sub: strict(operator.sub),
    ast.Mult: strict(operator.mul),
    ast.Div: strict(divide),
    ast.FloorDiv: strict(operator.floordiv),
    ast.Mod: strict(operator.mod),
    ast.USub: strict(operator.neg),
    ast.Not: negation,
    ast.And: both,
    ast.Or: either,
    ast.Lt: comparison(operator.lt),
    ast.LtE: comparison(operator.le),
    ast.Gt: comparison(operator.gt),
    ast.GtE: comparison(operator.ge),
    ast.Eq: comparison(operator.eq),
    ast.NotEq: comparison(operator.ne),
    ast.In: comparison(lambda value, choices: value in choices),
    ast.NotIn: comparison(lambda value, choices: value not in choices),
}
FUNCTIONS = {
    "abs": strict(abs),
    "sqrt": strict(lambda x: math.sqrt(x) if x >= 0 else math.nan),
    "fill": lambda value, filler: filler if value is UNKNOWN or value is ABSENT else value,
    "is_missing": lambda value: value is UNKNOWN or value is ABSENT,
    "min": extreme(min),
    "max": extreme(max),
    "sum": reduction(lambda values: list(itertools.accumulate(values, initial=0))[-1]),
    "mean": reduction(lambda values: list(itertools.accumulate(values))[-1] / len(values) if values else ABSENT),
    "len": in_order(len),
    "any": lambda elements: either(*(both(*pair) for pair in elements)),
    "all": lambda elements: both(*(either(value, negation(belongs)) for value, belongs in elements)),
    "sorted": ordered,
    "combinations": combinations,
    "concat": operator.add,
    "zip": lambda *lists: in_order(lambda *all: listed(zip(*all, strict=False)))(*lists, otherwise=UNKNOWN_LIST),
    "startswith": comparison(str.startswith),
    "endswith": comparison(str.endswith),
    "lower": strict(str.lower),
}


def comprehension(result, loops, scope, so_far=True):
    if not loops:
        return [(evaluate(result, scope), so_far)]
    elements = []
    for value, belongs in evaluate(loops[0].iter, scope):
        names = [name.id for name in getattr(loops[0].target, "elts", [loops[0].target])]
        own = scope | dict(zip(names, value if isinstance(value, tuple) else [value] * len(names), strict=True))
        if (belongs := both(so_far, belongs, *(evaluate(test, own) for test in loops[0].ifs))) is not False:
            elements += comprehension(result, loops[1:], own, belongs)
    return elements


def element_at(values, place):
    if place is ABSENT or place is UNKNOWN:
        return place
    return values[place] if -len(values) <= place < len(values) else ABSENT


def evaluate(tree, scope):
    def value(tree):
        return evaluate(tree, scope)

    match tree:
        case ast.Constant() | ast.List():
            return ast.literal_eval(tree)
        case ast.Name(id=name):
            return scope[name]
        case ast.Attribute(value=owner, attr=name):
            return value(owner) if value(owner) in (UNKNOWN, ABSENT) else value(owner)[name]
        case ast.BinOp(left=left, op=op, right=right) | ast.Compare(left=left, ops=[op], comparators=[right]):
            return OPERATORS[type(op)](value(left), value(right))
        case ast.UnaryOp(op=op, operand=operand):
            return OPERATORS[type(op)](value(operand))
        case ast.BoolOp(op=op, values=parts):
            return OPERATORS[type(op)](*map(value, parts))
        case ast.IfExp(test=test, body=yes, orelse=no):
            return UNKNOWN if (holds := both(value(test))) is UNKNOWN else value(yes if holds else no)
        case ast.GeneratorExp() | ast.ListComp():
            return comprehension(tree.elt, tree.generators, scope)
        case ast.Subscript(value=owner, slice=ast.Slice() as part):
            ends = slice(*(end and value(end) for end in (part.lower, part.upper, part.step)))
            return in_order(lambda values: listed(values[ends]))(value(owner), otherwise=UNKNOWN_LIST)
        case ast.Subscript(value=owner, slice=place):
            return in_order(lambda values: element_at(values, value(place)))(value(owner))
        case ast.Lambda(args=arguments, body=body):
            return lambda item: evaluate(body, scope | {arguments.args[0].arg: item})
        case ast.Call(func=ast.Attribute(value=owner, attr=name)):
            return FUNCTIONS[name](value(owner), *map(value, tree.args))
        case ast.Call(func=ast.Name(id=name)):
            return FUNCTIONS[name](*map(value, tree.args), **{each.arg: value(each.value) for each in tree.keywords})
    raise AssertionError(ast.dump(tree))


#: What makes a whole number (W), a float (F), a condition (C), a text (S), a record (R), and a list of records (L),
#: of whole numbers (V) and of floats (X): leaves, then forms. `{a: ...}` lets the name `a` be used in the braces.
GRAMMAR = {
    "W": (
        "small; small; id; hash; 0; 1; 2; 113; 9007199254740993",
        "(W + W); (W - W); (W * W); (W // W); (W % W); (W // 7); (W % 113); "
        "abs(W); min(W, W); max(W, W); fill(W, W); (W if C else W); "
        "len(L); len(X); sum(V); max(V); V[0]; V[-1]; V[W]; R.q; (small + (C)); -small",
    ),
    "F": (
        "x; y; 0.5; 2.0; -1.25",
        "(F + F); (F - W); (W * F); (F * F); (F / F); abs(F); sqrt(F); max(F, F); fill(F, F); (F if C else F); "
        "(sum(X) + 0.0); mean(X); min(X); X[1]; R.pt; R.pt",
    ),
    "C": (
        "flag; x > 0.5; small >= 1; id % 2 == 0",
        "(F < F); (F >= W); (W <= W); (W == W); (W != F); (W in [1, 2, 9007199254740993]); (F not in [0.5, 2]); "
        "(W in [-2, 0, 3, 4, 5, 6, 7, 8, 9, 9223372036854775807]); (C and C); (C or C); (not C); is_missing(F); "
        "is_missing(W); any({a: C} for a in L); all({a: C} for a in L); any({u: C} for u in X); (S == S); (S < S); "
        "any({ab: C} for a, b in combinations(L, 2)); all({ab: C} for a in L for b in L); (S in ['mu', 'é']); "
        "S.startswith(S); S.endswith('u'); (C if C else C)",
    ),
    "S": ("name; name; 'mu'; 'Mu'; ''", "S.lower(); fill(S, S); (S if C else S)"),
    "R": ("Jet[0]; muons[-1]", "L[0]; L[1]; max(L, key=lambda a: {a: F}); min(L, key=lambda b: {b: W})"),
    "L": (
        "Jet; muons",
        "[a for a in L if {a: C}]; [b for b in L if {b: C}]; sorted(L, key=lambda a: {a: F}); concat(L, L); L[:2]; "
        "sorted(L, key=lambda b: {b: W}, reverse=True); L[::-1]; L[-2:]",
    ),
    "V": ("hits", "[{a: W} for a in L]; [{b: W} for b in L if {b: C}]; sorted(V); V[1:]"),
    "X": (
        "spread",
        "[{a: F} for a in L]; [{u: F} for u in X if {u: C}]; [{ab: F} for a, b in zip(L, L)]; sorted(X); "
        "[{ab: F} for a, b in combinations(L, 2) if {ab: C}]; [{ab: F} for a in L if {a: C} for b in L]",
    ),
}
NAMED = {"a": {"F": "a.pt", "W": "a.q", "R": "a"}, "b": {"F": "b.pt", "W": "b.q", "R": "b"}, "u": {"F": "u"}}


def expression(draw, sort, depth, named=""):
    leaves, forms = (options.split("; ") for options in GRAMMAR[sort])
    own = [NAMED[name][sort] for name in named if sort in NAMED[name]]
    if own and draw.random() < 0.5:
        return draw.choice(own)
    if depth < 0 or (sort != "C" and (depth == 0 or draw.random() < 0.2)):
        return f"({draw.choice(leaves)})"

    def filled(hole):
        return expression(draw, hole[2] or hole[0], depth - 1, named + (hole[1] or ""))

    return re.sub(r"\{(\w+): ([A-Z])\}|\b[A-Z]\b", filled, draw.choice(forms))


def events(draw, count, gaps):
    """A table, with `gaps` as its share of nulls and of NaN."""

    def some(*choices):
        return None if draw.random() < gaps else draw.choice(choices)

    def number():
        return math.nan if draw.random() < gaps / 2 else some(-1.25, 0.0, 0.5, 2.0, 2.0, 3.0, 40.5)

    def several(make):
        return None if draw.random() < gaps else [make() for _ in range(draw.randrange(5))]

    rows = []
    for _ in range(count):
        jets = several(lambda: (number(), some(-1, 1, 2))) or []
        rows.append(
            {
                "x": number(),
                "y": number() if draw.random() < 0.9 else draw.choice([math.inf, 2.0**53, 2.0**64, -(2.0**63)]),
                "small": some(-2, 0, 1, 2, 127),
                "id": some(-(2**63), -3, 2**53 + 1, 170_000_000_000_000_001, 2**63 - 1),
                "hash": some(0, 226, 2**63, 2**64 - 1),
                "flag": some(True, False),
                "name": some("mu", "Mu", "", "é", "a muon of more than eight bytes"),
                "hits": several(lambda: some(-1, 0, 2, 2**62, 2**63 - 1)),
                "spread": several(number),
                "Jet_pt": [pt for pt, _ in jets],
                "Jet_q": [q for _, q in jets],
                "muons": several(lambda: some({"pt": number(), "q": some(-1, 1)})),
            }
        )
    types = {"x": "float32", "y": "float64", "small": "int8", "id": "int64", "hash": "uint64", "flag": "bool"}
    types |= {"name": "string", "hits": pa.large_list(pa.int64()), "spread": pa.list_(pa.float32())}
    types |= {"Jet_pt": pa.list_(pa.float32()), "Jet_q": pa.list_(pa.int32())}
    types["muons"] = pa.list_(pa.struct({"pt": pa.float64(), "q": pa.int8()}))
    return pa.Table.from_pylist(rows, pa.schema(types)).append_column("row", [range(count)])


def scope_of(event):
    def converted(value, null):
        if isinstance(value, dict):
            return {name: converted(field, null) for name, field in value.items()}
        return null if value is None else UNKNOWN if value != value else value

    event = event | {"Jet": [{"pt": pt, "q": q} for pt, q in zip(event["Jet_pt"], event["Jet_q"], strict=True)]}
    lists = {name: listed(converted(each, ABSENT) for each in event[name] or []) for name in LISTS}
    return converted(event, UNKNOWN) | lists


LISTS = "hits", "spread", "Jet", "muons"


def is_valid(text):
    """A constant such as 1 // 0 is refused, and one past 64 bits is a float."""
    constants = [node for node in ast.walk(ast.parse(text)) if isinstance(node, ast.BinOp)]
    return all(any(isinstance(part, ast.Name) for part in ast.walk(node)) for node in constants)


def compare(seed):
    draw = random.Random(seed)
    table = events(draw, 150, draw.choice([0, 0.05, 0.15]))
    scopes = list(map(scope_of, table.to_pylist()))

    def texts(sorts):
        return [next(filter(is_valid, (expression(draw, sort, 3) for _ in itertools.count()))) for sort in sorts]

    def expected(text):
        return [evaluate(ast.parse(text, mode="eval").body, scope) for scope in scopes]

    conditions, values = texts("CCCC"), texts("WFS")
    conditions += [f"{conditions[0]} and {conditions[1]}", f"{conditions[2]} or not {conditions[1]}"]
    define = {f"v{n}": text for n, text in enumerate(values)}
    paths = {f"p{n}": {"when": text} for n, text in enumerate(conditions)}
    trigger = es.Trigger({"define": define, "store": list(define), "paths": paths | {"all": {}}})
    ends = [0, *sorted(draw.sample(range(1, len(table)), draw.randrange(4))), len(table)]
    results = [trigger.run(table[start:stop]) for start, stop in itertools.pairwise(ends)]
    kept = pa.concat_tables([result.kept for result in results])
    errors = {event["row"]: event["sieve_error"] for result in results for event in result.errors.to_pylist()}
    for name, text in zip(paths, conditions, strict=True):
        for row, (own, wanted) in enumerate(zip(kept["sieve_paths"].to_pylist(), expected(text), strict=True)):
            got = UNKNOWN if f'path "{name}"' in errors.get(row, "") else name in own
            assert got is both(wanted), (seed, text, got, wanted, table[row : row + 1].to_pylist())
    for name, text in define.items():
        column = kept[f"sieve_{name}"]
        for row, (got, wanted) in enumerate(zip(column.to_pylist(), expected(text), strict=True)):
            if wanted is UNKNOWN or wanted is ABSENT or (column.type == pa.int64() and wanted >= 2**63):
                wanted = None
            assert got == wanted, (seed, text, got, wanted, table[row : row + 1].to_pylist())
    assert not re.search("too long|has no value", str(errors.values())), (seed, errors)


if __name__ == "__main__":
    for seed in range(int(sys.argv[1]), int(sys.argv[2])):
        compare(seed)
