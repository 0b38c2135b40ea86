"""Small bodies that stand for huge ones. As a program, it judges those in a folder under a memory cap."""

import gzip
import json
import resource
import struct
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet
from running import claiming_a_trillion_nulls, stream

import eventsieve as es
from eventsieve.events.formats.hints import Hints
from eventsieve.events.formats.registry import decode, recognise
from eventsieve.events.limits import Allowance
from eventsieve.filters.runner import Run

MAX_BYTES, MAX_ROWS, CAP = 1 << 26, 1_000_000, 1 << 29
MANY = 100_000
LONG = pa.array(["x" * 1_000_000])
ZEROS = pa.array(np.zeros(MANY, np.int32))
BYTES, ROWS, COLUMNS, NESTING = "decodes to more than", "more than 1,000,000 events", "20,000 columns", "levels deep"


def arrow(column, rows=None):
    return stream(pa.table({"x": column}), rows, compression="zstd")


def file(column):
    sink, table = pa.BufferOutputStream(), pa.table({"x": column})
    with pa.ipc.new_file(sink, table.schema) as writer:
        writer.write_table(table)
    return sink.getvalue().to_pybytes()


def parquet(table, **options):
    sink = pa.BufferOutputStream()
    pyarrow.parquet.write_table(pa.table(table), sink, **{"store_schema": False, "compression": "zstd"} | options)
    return sink.getvalue().to_pybytes()


def encoded(column, encoding, **options):
    return parquet({"x": column}, use_dictionary=False, column_encoding=encoding, **options)


def varint(number, size=1):
    size = max(size, -(-number.bit_length() // 7))
    return bytes(number >> 7 * i & 127 | 128 * (i < size - 1) for i in range(size))


def first_chunk(body):
    return pyarrow.parquet.read_metadata(pa.BufferReader(body)).row_group(0).column(0)


def understating(fact, body):
    """A Parquet file whose footer gives 100 for a fact about its pages."""
    true, at = varint(2 * getattr(first_chunk(body), fact)), 4 + first_chunk(body).total_compressed_size
    return body[:at] + body[at:].replace(true, varint(200, len(true)))


def overwritten(body, old, new):
    at = body.index(old)
    return body[:at] + new + body[at + len(new) :]


def dictionary_then_prefixes(repeated, rest):
    """As Java writes a column whose dictionary grows too large."""
    parts = [parquet({"x": repeated}), encoded(rest, "DELTA_BYTE_ARRAY")]
    pages = b"".join(part[4 : 4 + first_chunk(part).total_compressed_size] for part in parts)
    room = pa.array([np.random.default_rng(0).bytes(len(pages)).hex()] + [""] * (len(repeated) + len(rest) - 1))
    return overwritten(encoded(room, "PLAIN"), b"PAR1", b"PAR1" + pages)


def empty_chunks(count):
    row_group = b"\x19\xfc" + varint(count) + b"\x26\0\0" * count + b"\x16\0\x16\0\0"
    footer = b"\x15\2\x19\x1c\x48\1s\x15\0\0\x16\0\x19\x1c" + row_group + b"\0"
    return b"PAR1\x15" + footer + struct.pack("<I", len(footer)) + b"PAR1"


def dictionary():
    return pa.DictionaryArray.from_arrays(ZEROS, LONG)


def one_list(values):
    return pa.ListArray.from_arrays([0, len(values)], values)


def views():
    _, view, data = LONG.cast(pa.string_view()).buffers()
    return pa.Array.from_buffers(pa.string_view(), MANY, [None, pa.py_buffer(view.to_pybytes()[:16] * MANY), data])


def list_views(values):
    return pa.ListViewArray.from_arrays(ZEROS[:1000], np.full(1000, len(values), np.int32), values)


def nested(depth):
    array = pa.array([1])
    for _ in range(depth):
        array = one_list(array)
    return array


def one_name_for_all():
    """Every entry of the vector of fields is made to point at the field with the long name."""
    body = bytearray(stream(pa.table({"x" * 1_000_000: [1]} | {f"c{i}": [1] for i in range(4999)})))
    vector = body.index(struct.pack("<I", 5000)) + 4
    (offset,) = struct.unpack_from("<I", body, vector)
    struct.pack_into("<5000I", body, vector, *range(offset, offset - 20_000, -4))
    return bytes(body)


def keys(count, between):
    return between.join(f'"k{i}":1' for i in range(count)).encode()


LARGE = varint(2 * 10**9)
BOMBS = {
    "zstd": (BYTES, lambda: arrow(pa.array(["x" * 70_000_000]))),
    "nulls": (ROWS, claiming_a_trillion_nulls),
    "nulls in a list": (BYTES, lambda: claiming_a_trillion_nulls(nested=True)),
    "bits in a list": (BYTES, lambda: arrow(one_list(pa.array(np.zeros(50_000_000, bool))))),
    "dictionary": (BYTES, lambda: arrow(dictionary())),
    "dictionary in a file": (BYTES, lambda: file(dictionary())),
    "dictionary in a list": (BYTES, lambda: arrow(one_list(dictionary()))),
    "dictionary of lists": (BYTES, lambda: arrow(pa.DictionaryArray.from_arrays(ZEROS, one_list(ZEROS)))),
    "dictionary for each batch": (
        BYTES,
        lambda: arrow(pa.DictionaryArray.from_arrays(ZEROS[:999], pa.concat_arrays([pa.array([""]), LONG])), 1),
    ),
    "runs": (BYTES, lambda: arrow(pa.RunEndEncodedArray.from_arrays([MANY], LONG))),
    "runs in a struct": (
        BYTES,
        lambda: arrow(pa.StructArray.from_arrays([pa.RunEndEncodedArray.from_arrays([MANY], LONG)], ["a"])),
    ),
    "string views": (BYTES, lambda: arrow(views())),
    "list views": (BYTES, lambda: arrow(list_views(ZEROS))),
    "list views of list views": (BYTES, lambda: arrow(list_views(list_views(ZEROS[:1000])))),
    "dense union": (BYTES, lambda: arrow(pa.UnionArray.from_dense(ZEROS.cast("int8"), ZEROS, [LONG]))),
    "text beside a list": (
        "repeats text",
        lambda: stream(pa.table({"x": LONG, "tags": one_list(pa.array([""] * MANY))})),
    ),
    "wide": (COLUMNS, lambda: stream(pa.table({f"c{i}": pa.nulls(0) for i in range(20_001)}))),
    "wide struct": (COLUMNS, lambda: file(pa.nulls(0, pa.struct({f"c{i}": pa.int8() for i in range(20_001)})))),
    "deep": (NESTING, lambda: arrow(nested(33))),
    "one name for all": ("names and metadata", one_name_for_all),
    "Parquet dictionary": (BYTES, lambda: parquet({"x": dictionary()[:5000]})),
    "Parquet dictionary in a list": (BYTES, lambda: parquet({"x": one_list(dictionary()[:5000])})),
    "Parquet dictionary in many groups": (
        BYTES,
        lambda: parquet({"x": dictionary()[:600]}, row_group_size=4, write_statistics=False),
    ),
    "Parquet dictionary before prefixes": (BYTES, lambda: dictionary_then_prefixes(dictionary()[:700], ["a"])),
    "Parquet prefixes": (BYTES, lambda: encoded(pa.chunked_array([LONG] * 600), "DELTA_BYTE_ARRAY")),
    "Parquet page's count": (
        BYTES,
        lambda: understating("num_values", parquet({"x": one_list(pa.nulls(20_000_000, pa.int64()))})),
    ),
    "Parquet page's size": (
        BYTES,
        lambda: overwritten(
            parquet({"x": np.arange(1000)}), b"PAR1", b"PAR1\x15\4\x15" + LARGE + b"\x15\0\x4c\x15\0\x15\0\0\0"
        ),
    ),
    "Parquet dictionary's count": (
        BYTES,
        lambda: overwritten(parquet({"x": np.arange(1000)}), b"\x4c\x15", b"\x4c\x15" + LARGE + b"\x15\0\0\0"),
    ),
    "Parquet footer": (BYTES, lambda: empty_chunks(900_000)),
    "Parquet rows": (ROWS, lambda: parquet({"x": pa.nulls(MAX_ROWS + 1)})),
    "Parquet deep": (NESTING, lambda: parquet({"x": nested(33)})),
    "gzip": (BYTES, lambda: gzip.compress(b"1\n" * (1 << 22)) * 500),
    "CSV rows": (ROWS, lambda: b"x\n" + b"1\n" * 15_000_000),
    "CSV cells": (BYTES, lambda: gzip.compress(b"1," * 99 + b"1\n") + gzip.compress((b"," * 99 + b"1\n") * 600_000)),
    "CSV columns": (COLUMNS, lambda: b"1," * 500_000 + b"1\n"),
    "CSV columns between spaces": (COLUMNS, lambda: b"1 " * 500_000 + b"1\n"),
    "CSV line": ("no header ends", lambda: b"x" * 30_000_000),
    "JSON rows": (ROWS, lambda: b'{"x":1}\n' * (MAX_ROWS + 1)),
    "JSON keys": (COLUMNS, lambda: b"{" + keys(MANY, ",") + b"}"),
    "JSON sparse": (BYTES, lambda: b"{" + keys(10_000, ",") + b"}" + b"{}" * MANY),
    "JSON sparse in a list": (BYTES, lambda: b'{"x":[' + b"null," * MANY + b"{" + keys(10_000, "},{") + b"}]}"),
    "JSON deep": (NESTING, lambda: b'{"x":' + b"[" * 1_000_000),
}


def judge(body):
    memory = np.frombuffer(body, np.uint8).copy()
    batches = list(decode(memory, recognise(body[:256]), Hints(), Allowance(MAX_BYTES, MAX_ROWS)))
    menu = {"define": {"each": "[x for tag in tags]"}, "store": ["each"]} if "tags" in batches[0].layout.names else {}
    Run(es.Trigger(menu | {"paths": {"p": {}}}).runner).evaluate(batches)


if __name__ == "__main__":
    pa.set_memory_pool(pa.system_memory_pool())  # The others reserve address space by the gigabyte.
    for harmless in (b"1;2\n3;4", b'{"x": "a", "tags": ["a"]}', parquet({"x": [1]}), arrow(pa.array([1]))):
        judge(harmless)
    used = int(Path("/proc/self/statm").read_text().split()[5]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_DATA, (used + CAP, used + CAP))
    answers = {}
    for path in Path(sys.argv[1]).iterdir():
        try:
            answers[path.name] = repr(judge(path.read_bytes()))
        except Exception as error:
            answers[path.name] = f"{type(error).__name__}: {error}"
    print(json.dumps(answers))
