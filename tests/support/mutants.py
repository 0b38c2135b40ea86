"""Damaged bodies and expressions. `python mutants.py SORT FIRST LAST` tries those rounds; each is its own seed."""

import collections
import contextlib
import faulthandler
import gzip
import json
import random
import re
import struct
import sys
import traceback
import warnings
from datetime import date
from decimal import Decimal
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from running import stream

import eventsieve as es
from eventsieve.events.expressions.functions import FUNCTIONS
from eventsieve.events.formats.hints import Hints
from eventsieve.events.formats.output import encode
from eventsieve.events.formats.registry import Format, decode
from eventsieve.events.limits import Allowance
from eventsieve.filters.runner import Run
from eventsieve.filters.stages.clock import Clock
from eventsieve.filters.stages.state import Keeper
from eventsieve.service.warmup import warm_up

NUMBERS = [1, 0, None, 3, 2, 2]
WORDS = ["mu", "", None, "a word of more than twelve bytes", "é", "2026-01-31"]
LISTS = [[1, 2], [], None, [3, None, 0], [2], [5, 1]]
KINDS = pa.array([0, 1, 0, 1, 1, 0], "int8")
VIEW = pa.string_view()
VIEW_LISTS = pa.array([WORDS, WORDS[2:]], pa.list_(VIEW))
#: Each column, and a condition that reads it.
COLUMNS = {
    **{kind: (pa.array(NUMBERS).cast(kind), "{} > 1") for kind in ("int8", "int64", "uint64", "float", "double")},
    "halffloat": (pa.array(NUMBERS).cast("float16"), "{} > 1"),
    "flag": (pa.array(NUMBERS).cast("bool"), "{}"),
    "nothing": (pa.nulls(6), "is_missing({})"),
    "money": (pa.array([Decimal("1.25"), None, Decimal(0)] * 2), "{} > 1"),
    "moment": (pa.array(NUMBERS, pa.timestamp("ms", "Europe/Zurich")), '{} > "1970-01-01"'),
    "day": (pa.array([date(2026, 1, 31), None] * 3), "{} > 0"),
    "span": (pa.array(NUMBERS, pa.duration("s")), "{} > 0"),
    "clock": (pa.array(NUMBERS, pa.time32("s")), "true"),
    "interval": (pa.array([(1, 2, 3), None] * 3, pa.month_day_nano_interval()), "true"),
    "text": (pa.array(WORDS), '{} != "mu"'),
    "large": (pa.array(WORDS, pa.large_string()), 'time({}) > "2020-01-01"'),
    "view": (pa.array(WORDS, pa.string_view()), '{} in ["mu", "é"]'),
    "blob": (pa.array(WORDS, pa.binary()), "true"),
    "uuid": (pa.uuid().wrap_array(pa.array([b"0123456789abcdef", None] * 3, pa.binary(16))), "true"),
    "coded": (pa.array(WORDS).dictionary_encode(), '{} != "mu"'),
    "runs": (pc.run_end_encode(pa.array(NUMBERS)), "{} > 1"),
    "hits": (pa.array(LISTS, pa.list_(pa.float32())), "any(first({0}) < second({0})) or {0}[0] > 1"),
    "ids": (pa.array(LISTS, pa.large_list(pa.int64())), "max({}) > 1"),
    "viewed": (pa.array(LISTS, pa.list_view(pa.int16())), "sum({}) > 1"),
    "pair": (pa.array([[1, 2], None, [3, 0]] * 2, pa.list_(pa.float64(), 2)), "{}[1] > 1"),
    "tags": (pa.ListArray.from_arrays([0, 2, 2, 3, 5, 6, 6], pa.array(WORDS).dictionary_encode()), '"mu" in {}'),
    "jet": (pa.array([{"pt": x, "kind": y} for x, y in zip(NUMBERS[1:], WORDS, strict=False)] + [None]), "{}.pt > 1"),
    "jets": (pa.array([row and [{"pt": x, "b": x == 1} for x in row] for row in LISTS]), "count({0}[{0}.pt > 1]) > 0"),
    "table": (pa.array([[("k", 1)], [], None] * 2, pa.map_(pa.string(), pa.int32())), '{}["k"] > 0'),
    "names": (pa.array([[("k", "mu")], [], None] * 2, pa.map_(VIEW, VIEW)), '{}["k"] == "mu"'),
    "coded_lists": (pa.DictionaryArray.from_arrays(KINDS, VIEW_LISTS), '"mu" in {}'),
    "run_lists": (pa.RunEndEncodedArray.from_arrays([2, 6], VIEW_LISTS), '"mu" in {}'),
    "viewed_views": (pa.array([WORDS, None, WORDS[2:]] * 2, pa.list_view(VIEW)), '"mu" in {}'),
    "sparse": (pa.UnionArray.from_sparse(KINDS, [pa.array(NUMBERS), pa.array(WORDS, pa.string_view())]), "true"),
    "dense": (pa.UnionArray.from_dense(KINDS, pa.array(range(6), "int32"), [pa.array(LISTS), pa.array(WORDS)]), "true"),
}
TABLE = pa.table({name: column for name, (column, _) in COLUMNS.items()})
EDGES = [0, 1, 2, 7, 8, 16, 127, 255, 2**15, 2**31 - 1, 2**31, 2**32 - 1, 2**40, 2**63 - 1, 2**63, 2**64 - 1]


@cache
def originals(forms):
    """Bodies of a few columns, each with a trigger that reads them."""
    draw, found = random.Random(0), []
    while len(found) < 300:
        names, form = draw.sample(sorted(COLUMNS), draw.randint(1, 3)), draw.choice(forms)
        paths = {name: {"when": COLUMNS[name][1].format(name)} for name in names}
        with contextlib.suppress(es.SieveError):
            body = encode(TABLE.select(names), form)
            if form is Format.ARROW_STREAM:
                body = stream(
                    TABLE.select(names), draw.choice([4, 6]), compression=draw.choice([None] * 4 + ["zstd", "lz4"])
                )
            found.append((body, form, es.Trigger({"paths": paths | {"half": {"prescale": 2}}})))
    return found


def damaged(draw, body, others):
    body = bytearray(body)
    for _ in range(draw.choice([1, 1, 1, 2, 4])):
        at, sort = draw.randrange(len(body) + 1), draw.random()
        if sort < 0.55:
            body[at : at + 1] = [draw.choice([0, 1, 2, 4, 8, 128, 255, draw.randrange(256), *b',;" \n\t[{-'])]
        elif sort < 0.9:
            size = draw.choice([4, 8])
            body[at - at % size : at - at % size + size] = struct.pack("<Q", draw.choice(EDGES))[:size]
        elif sort < 0.93:
            del body[at : at + draw.choice([1, 8, 64, len(body)])]
        else:
            other = draw.choice(others)[0]
            start = 8 * draw.randrange(len(other) // 8 + 1)
            body[at - at % 8 : draw.choice([at - at % 8, len(body)])] = other[
                start : start + draw.choice([8, 64, 9999])
            ]
    return bytes(body)


def judge_body(draw, *forms):
    body, form, trigger = draw.choice(originals(forms))
    if form is Format.CSV:
        body = body.replace(b",", draw.choice([b",", b",", b";", b" "]))
    body = damaged(draw, gzip.compress(body, mtime=0) if draw.random() < 0.01 else body, originals(forms))
    hints = draw.choice([trigger.program.text_hints, Hints()])
    batches = list(decode(np.frombuffer(body, np.uint8).copy(), form, hints, Allowance(1 << 22, 10_000)))
    result = Run(trigger.runner).admit(Keeper(), Clock(0), batches)
    for table in (result.kept, result.errors):
        table.validate(full=True)
    encode(result.kept, draw.choice(list(Format)))


#: What makes a number (N), a truth value (T) and a text (S): leaves, then forms.
GRAMMAR = {
    "N": (
        'int8 int64 uint64 float double halffloat nothing money moment day span runs jet.pt table["k"] col("int8") '
        "hits ids viewed pair jets.pt hits ids jets.pt 0 1 -1 2.5 64 2**64 2**63 1e308 -1e-320 pi",
        "(N+N) (N-N) (N*N) (N/N) (N//N) (N%N) (N**N) (N&N) (N|N) (N>>N) -N abs(N) log(N) hypot(N,N) min(N,N) max(N) "
        "min(N) N[T] N[0] N[-1] first(N) second(N) fill(N,N) sum(N) mean(N) count(N) count(T) count(S) sum(T) (T+N) "
        'time(S) jets[T].pt jets[0].pt duration("12h") '
        "((N)if(T)else(N)) len(N) len(S) std(N) median(N) sorted(N) N[1:] N[::-1] N[N] N[N:N] concat(N,N) float(S) "
        "[(N)for(int8)in(N)if(T)] [(float-N)for(float,x)in(zip(N,N))] [(a*b)for(a,b)in(combinations(N,2))] hour(N) "
        'time(N,"ms") delta_phi(N,N) separation(N,N,N,N) max(jets,key=lambda\\sj:N).pt',
    ),
    "T": (
        "flag nothing jets.b true is_missing(jet) is_missing(jets) is_missing(table)",
        '(N<N) (N==N) (N>=N) (N<N<=N) (S==S) (S<S) (moment>S) ((N)in[1,2.5]) ((S)in["mu"]) ((S)in(tags)) ((N)in(N)) '
        "((T)and(T)) ((T)or(T)) (T&T) (not(T)) any(T) all(T) is_missing(N) is_missing(S) bit(N,N) fill(T,T) T[T] T[0] "
        'first(T) ((S)in(S)) S.startswith(S) S.endswith(S) matches(S,"u$") in_network(S,"10.0.0.0/8")',
    ),
    "S": (
        'text large view coded tags tags jet.kind nothing "mu" "" "2026-01-31"',
        "fill(S,S) S[T] S[0] first(S) S.lower() ((S)if(T)else(S))",
    ),
}
TOKENS = [
    *FUNCTIONS,
    *COLUMNS,
    *"()[].,:~#'\"\\\n\0{}=@µ+-*/%&|<>",
    "not ",
    " if ",
    " in ",
    " and ",
    "lambda ",
    "None",
    "1j",
]
TOKENS += ["b''", "f'{", "9" * 400, '"\\ud800"', '"\\0"', "**99", "[0]", ".pt"]


def expression(draw, sort, depth):
    leaves, forms = GRAMMAR[draw.choice("NTS") if draw.random() < 0.03 else sort]
    if not depth or draw.random() < 0.15:
        return draw.choice(leaves.split())
    return re.sub(
        r"\b[NTS]\b", lambda hole: expression(draw, hole[0], depth - 1), draw.choice(forms.split()).replace("\\s", " ")
    )


def judge_expression(draw):
    text = expression(draw, draw.choice("NNNTTTS"), draw.randint(1, 3))
    if draw.random() < 0.3:
        tokens = re.findall(r"\w+|.", text)
        at = draw.randrange(len(tokens))
        tokens[at : at + draw.randint(0, 2)] = [draw.choice(TOKENS) * draw.choice([1, 1, 1, 0, 300])]
        text = "".join(tokens)
    when = draw.choice(
        [
            "d",
            "d > 1",
            "int8 > 1 and any(d > 0)",
            "not is_missing(d)",
            "count(d) > 0",
            *["true"] * 3,
            "not is_missing(int8)",
        ]
    )
    result = es.Trigger({"define": {"d": text}, "store": ["d"], "paths": {"p": {"when": when}}}).run(RECORDS)
    for table in (result.kept, result.errors):
        table.validate(full=True)


(RECORDS,) = TABLE.to_batches()
SORTS = {
    "arrow": lambda draw: judge_body(draw, Format.ARROW_STREAM, Format.ARROW_STREAM, Format.ARROW_FILE),
    "other": lambda draw: judge_body(draw, Format.PARQUET, Format.CSV, Format.JSON, Format.JSON_LINES),
    "expression": judge_expression,
}

if __name__ == "__main__":
    warnings.simplefilter("error")
    faulthandler.enable()
    warm_up()
    counts, faults = collections.Counter(), {}
    for seed in range(int(sys.argv[2]), int(sys.argv[3])):
        if seed % 100 == 0:  # A crash or a hang ends the process, and this says in which hundred.
            print(seed, end="\r", file=sys.stderr)
            faulthandler.dump_traceback_later(120, exit=True)
        try:
            SORTS[sys.argv[1]](random.Random(seed))
            counts["judged"] += 1
        except es.SieveError:
            counts["refused"] += 1
        except Exception as error:
            frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename.endswith(".py")]
            place = " < ".join(f"{frame.name}:{frame.lineno}" for frame in frames[:-4:-1])
            faults.setdefault(f"{type(error).__name__} in {place}", f"round {seed}: {error!s:.200}")
    print(json.dumps({**counts, "faults": faults}, indent=1))
