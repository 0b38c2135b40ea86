"""A body past a limit is refused before it is in memory, and one within the limits is not."""

import json
import subprocess
import sys

import bombs
import numpy as np
import pyarrow as pa
import pytest

import eventsieve as es
from eventsieve.events.arrow.expansion import expanded_size
from eventsieve.events.errors import TooLarge
from eventsieve.events.formats.parquet.reader import read_parquet
from eventsieve.events.limits import Allowance


@pytest.fixture(scope="module")
def answers(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bombs")
    for name, (_, make) in bombs.BOMBS.items():
        (folder / name).write_bytes(make())
    done = subprocess.run([sys.executable, bombs.__file__, folder], capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.mark.parametrize("name", bombs.BOMBS)
def test_it_is_refused_under_a_memory_cap(answers, name):
    assert answers[name].startswith("TooLarge")
    assert bombs.BOMBS[name][0] in answers[name]


def test_what_is_within_the_limits_is_read():
    words = pa.array([f"word {i % 1000}" for i in range(500_000)])
    event = {"id": 1, "hits": [{"e": 1.5, "cells": [1, 2]}] * 30} | {f"k{i}": i for i in range(100)}
    for body in (
        bombs.arrow(words.dictionary_encode(), 10_000),
        bombs.arrow(words.cast(pa.string_view())),
        bombs.arrow(bombs.nested(32)),
        bombs.parquet({"x": words, "y": pa.ListArray.from_arrays(np.arange(500_001), words)}),
        bombs.stream(pa.table({f"c{i}": [1] for i in range(20_000)})),
        json.dumps([event] * 10_000).encode(),
        b"{" + bombs.keys(20_000, ",") + b"}",
        b'[{"x":' + b"[" * 32 + b"1" + b"]" * 32 + b"}]",
    ):
        bombs.judge(body)


@pytest.mark.parametrize("version", ["1.0", "2.0"])
@pytest.mark.parametrize("codec", ["none", "snappy", "gzip", "brotli", "lz4", "zstd"])
def test_parquet_text_is_measured_exactly_in_every_encoding(codec, version):
    sizes = np.random.default_rng(0).integers(3000, size=700)
    texts = pa.array(["x" * size for size in sizes], mask=(sizes < 300) | (np.arange(700) < 100))
    total = sum(map(len, texts.drop_null().to_pylist()))
    options = {"compression": codec, "data_page_version": version, "write_statistics": False, "max_rows_per_page": 99}
    for column in (texts, bombs.one_list(texts)):
        for encoding in ("PLAIN", "DELTA_LENGTH_BYTE_ARRAY", "DELTA_BYTE_ARRAY"):
            body = bombs.encoded(column, encoding, **options)
            assert parquet_values(body, 1.1 * total) == column.to_pylist()
            spent = Allowance(total, 999)
            with pytest.raises(TooLarge):
                next(read_parquet(pa.BufferReader(body), spent))
            assert spent.rows == 0, "it was decoded first"


def parquet_values(body, max_bytes=1 << 26):
    return pa.Table.from_batches(read_parquet(pa.BufferReader(body), Allowance(max_bytes, 999)))["x"].to_pylist()


def test_parquet_prefixes_may_follow_a_dictionary():
    first, rest = ["x" * 5000, "y"] * 400, ["ab", "abc"]
    assert parquet_values(bombs.dictionary_then_prefixes(first, rest)) == first + rest


def test_parquet_lengths_may_not_outnumber_the_values_of_their_page():
    body, many = bombs.encoded(["x" * 99] * 2, "DELTA_LENGTH_BYTE_ARRAY", compression="none"), bombs.varint(1 << 28)
    with pytest.raises(es.SieveError, match="pages is malformed"):
        parquet_values(bombs.overwritten(body, b"\x80\1\4\2", many + b"\1" + many + bytes(3)))


def test_a_table_in_memory_has_the_same_limit_on_nesting():
    for depth in (33, 200):
        with pytest.raises(es.SieveError, match="levels deep"):
            es.Trigger({"paths": {"all": {}}}).run(pa.table({"x": bombs.nested(depth)}))


def test_the_expanded_size_is_that_of_the_values_written_out():
    random = np.random.default_rng(0)
    texts = pa.array(["x" * size for size in random.integers(500, 1500, 20)])
    picks = pa.array(random.integers(20, size=3000, dtype=np.int32), mask=random.random(3000) < 0.3)
    shared = pa.DictionaryArray.from_arrays(picks, texts)
    starts, sizes = random.integers(10, size=(2, 3000), dtype=np.int32)
    for array in (
        shared,
        texts.take(picks).cast(pa.string_view()),
        pa.RunEndEncodedArray.from_arrays(np.arange(150, 3001, 150), texts),
        pa.ListViewArray.from_arrays(starts, sizes, texts),
        pa.DictionaryArray.from_arrays(starts, pa.FixedSizeListArray.from_arrays(texts, 2)),
        pa.UnionArray.from_dense(pa.array(starts % 2, "int8"), pa.array(np.sort(sizes)), [texts, shared]),
    ):
        for part in (array, array[701:]):
            assert expanded_size(part) == pytest.approx(repr(part.to_pylist()).count("x"), rel=0.03)
