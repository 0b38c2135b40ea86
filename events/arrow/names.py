"""The columns behind a name: its own, the lists `Jet_pt` and `Jet_eta` behind `Jet`, or `meta` behind `meta.id`."""

from collections.abc import Collection, Iterator, Mapping

import pyarrow as pa

from .arrays import plain_type

_t = pa.types
_LISTS = _t.is_list, _t.is_large_list, _t.is_fixed_size_list, _t.is_list_view, _t.is_large_list_view


def is_list(kind: pa.DataType) -> bool:
    kind = plain_type(kind)
    return any(test(kind) for test in _LISTS)


def _pairs(names: Collection[str], types: Mapping[str, pa.DataType]) -> Iterator[tuple[str, str]]:
    """Each name with each of its columns."""
    for column, kind in types.items():
        prefix = column.partition("_")[0]
        if column in names:
            yield column, column
        if prefix != column and prefix in names and is_list(kind):
            yield prefix, column
        if _t.is_struct(kind):
            yield from ((name, column) for name in names if name.startswith(f"{column}."))


def columns_behind(names: Collection[str], types: Mapping[str, pa.DataType]) -> list[str]:
    """In the order of `types`, which has the type of each column by its name."""
    return list(dict.fromkeys(column for _, column in _pairs(names, types)))


def without_columns(names: Collection[str], types: Mapping[str, pa.DataType]) -> list[str]:
    return sorted(set(names).difference(name for name, _ in _pairs(names, types)))
