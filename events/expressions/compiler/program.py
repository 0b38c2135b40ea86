"""A graph as steps of machine code, with the memory that they need."""

import threading
from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from ...arrow.arrays import pooled
from ...arrow.batch import Batch
from ...kernels.bitmaps import rows_of, words_for
from ...kernels.jit import Array, aligned
from . import driver, graph
from .emitter import has_limits
from .graph import INT, ROW, ROW_IN_BLOCK, TRUE, Node
from .instructions import DTYPES
from .machine import Code, code_of
from .schedule import ALWAYS, Group, Guard, Schedule, Unit
from .steps import BLOCK, COLUMNS, FUEL, LISTS, PITCH, SCRATCH, SYSTEM_WORDS, Step, Stored, system_word

_scratch = threading.local()


class OutOfFuel(Exception):
    """The batch needs more passes through loops within loops than it was given."""


class External(Protocol):
    """What gives values that are no part of the graph, as a model does. `graph.pick` names its fields."""

    #: The fields to give even if the graph does not read them.
    fields: Sequence[str]

    def fill(self, batch: Batch, rows: Array | None, fields: Mapping[str, Array]) -> None:
        """Write each field of some events, or of all. The others must get some value too."""


class Request:
    """What a program is to compute. Each thing is needed only for the events where all that is `given` holds."""

    def __init__(self) -> None:
        self.roots: defaultdict[Node, set[Guard]] = defaultdict(set)
        #: The number of each root's pair of bitmaps, and the root that stands for each condition that may be given.
        self.bitmaps: dict[Node, int] = {}
        self.conditions: dict[Node, Node] = {}
        #: The number of each root's column.
        self.columns: dict[Node, int] = {}
        self.column_count = 0

    def condition(self, maybe: Node, sure: Node, given: Iterable[Node] = ()) -> int:
        """Returns the number of its bitmaps."""
        root = graph.make("byte", INT, maybe.to(INT) | sure.to(INT) * 2)
        self._need(root, given)
        self.conditions.setdefault(maybe, root)
        return self.bitmaps.setdefault(root, len(self.bitmaps) + 1)

    def column(self, node: Node, given: Iterable[Node] = ()) -> int:
        """Returns the number of its column."""
        is_field = node.op == "pick" and node.args[0].op == "external"
        root = graph.make("field" if is_field else "column", node.type, node)
        self._need(root, given)
        if root not in self.columns:
            self.columns[root] = self.column_count
            self.column_count += _columns_for(node)
        return self.columns[root]

    def _need(self, root: Node, given: Iterable[Node]) -> None:
        self.roots[root].add(frozenset(given).difference([TRUE]) if root.heavy else ALWAYS)


class Frame(NamedTuple):
    """What a program computed for a batch."""

    #: By the number of a condition, `MAYBE` and `SURE`.
    bitmaps: Array
    #: 8 bytes for each event, padded to whole blocks. A narrower value is packed, and a wider one takes two columns.
    columns: Array
    #: A bitmap of the events that are past a limit, if there are any.
    limited: Array | None


class _Phase(NamedTuple):
    """Orders for the driver, and then perhaps an external, with the bitmap of its events and its columns."""

    orders: Array
    external: External | None = None
    bitmap: int | None = None
    fields: Mapping[str, int] = {}


class Program:
    def __init__(self, request: Request, known_words: Sequence[Hashable]) -> None:
        """The caller sets the `known_words`, which follow the `SYSTEM_WORDS` in that order, and any it looks up."""
        self._request = request
        #: The place of each word, by its name.
        self.places: dict[Hashable, int] = {name: place for place, name in enumerate([*SYSTEM_WORDS, *known_words])}
        #: The column of each field of each external.
        self.external_columns: dict[External, dict[str, int]] = {}
        self._bitmaps = dict(request.bitmaps)
        self._bitmap_count = len(self._bitmaps) + 1
        self._column_count = request.column_count
        self._scratch_bytes = driver.OWN_SCRATCH
        self._numbers: list[int] = []
        self._stored: dict[Node, Stored] = {}
        self._codes: list[Code] = []
        schedule = Schedule(request.roots, request.conditions)
        self._crossing = _read_in_later_phases(schedule.groups)
        self._phases = self._compile(schedule)
        #: The conditions and columns that an event past a limit has no value for.
        self.with_limits = {root for root in request.roots if root.heavy and has_limits(graph.walk([root]))}
        self._limited_bitmaps = [number for root, number in request.bitmaps.items() if root in self.with_limits]
        #: The bits that an event takes in a frame.
        self.frame_bits = 2 * self._bitmap_count + 64 * self._column_count
        self._table = np.array(self._numbers or [0], np.int64)
        self.words = np.array([name if isinstance(name, int) else 0 for name in self.places], np.int64)
        self.words[LISTS] = self._scratch_bytes
        self._scratch_bytes += max([code.list_bytes for code in self._codes], default=0)

    def _compile(self, schedule: Schedule) -> list[_Phase]:
        phases = []
        orders: list[list[int]] = []
        roots = set(schedule.roots.values())
        for group in schedule.groups:
            unit = group.units[0]
            if unit.node.op == "field":
                continue  # Its external writes that column.
            if not unit.heavy:
                orders.append(self._dense(unit, unit in roots))
            elif unit.node.op != "external":
                orders.append(self._listed(group))
            else:
                bitmap = None
                if frozenset() not in group.guards:
                    bitmap = self._new_bitmap()
                    orders.append([driver.MARK, 0, 0, bitmap, 0, self._guards(group)])
                phases.append(_Phase(_table_of(orders), unit.node.detail, bitmap, self._external(unit)))
                orders = []
        return [*phases, _Phase(_table_of(orders))]

    def _dense(self, unit: Unit, is_root: bool) -> list[int]:
        node = unit.node
        call = self._call(Step({node: None}, self._loads([unit])))
        size = int(DTYPES[node.type][1:])
        if not is_root:
            column, offset = self._allot(node, unit)
            return (
                [driver.TO_SCRATCH, *call, offset, size, 0]
                if column is None
                else [driver.TO_COLUMN, *call, column, size, 0]
            )
        if node in self._request.columns:
            return [driver.TO_COLUMN, *call, self._request.columns[node], size, 0]
        if node not in self._bitmaps:
            self._bitmaps[node] = self._new_bitmap()
        return [driver.TO_BITMAPS, *call, self._bitmaps[node], 1, 0]

    def _listed(self, group: Group) -> list[int]:
        loads = self._loads(group.units)
        for unit in group.units:
            for node in unit.read:
                self._allot(node, unit)
        results = {node: self._stored[node] for unit in group.units for node in unit.read}
        return [driver.LISTED, *self._call(Step(results, loads, group.fused())), 0, 0, self._guards(group)]

    def _external(self, unit: Unit) -> dict[str, int]:
        external = unit.node.detail
        names = dict.fromkeys([*external.fields, *(node.detail for node in unit.read)])
        columns = self.external_columns[external] = {}
        for name in names:
            root = graph.make("field", graph.FLOAT, graph.pick(unit.node, name, graph.FLOAT))
            columns[name] = self._request.columns.get(root, self._column_count)
            self._column_count += root not in self._request.columns
        self._stored.update({node: _in_column(columns[node.detail]) for node in unit.read})
        return columns

    def _allot(self, node: Node, unit: Unit) -> tuple[int | None, int]:
        """Find room for a node's values: a column if they must outlast their block, or else some scratch space."""
        if unit in self._crossing:
            column = self._column_count
            self._column_count += _columns_for(node)
            self._stored[node] = _in_column(column)
            return column, 0
        offset = self._scratch_bytes
        self._scratch_bytes += 8 * BLOCK * _columns_for(node) + 64
        self._stored[node] = Stored(system_word(SCRATCH) + graph.word(offset), ROW_IN_BLOCK)
        return None, offset

    def _loads(self, units: Sequence[Unit]) -> dict[Node, Node]:
        """What some units read of others."""
        nodes = [node for unit in units for used in unit.uses if used not in units for node in used.read]
        return {node: graph.load(DTYPES[node.type], *self._stored[node]) for node in nodes}

    def _call(self, step: Step) -> tuple[int, int]:
        """A step's address, and where the places of its words start."""
        self._codes.append(code_of(step))
        start = len(self._numbers)
        self._numbers += [self.places.setdefault(node.detail, len(self.places)) for node in step.words]
        return self._codes[-1].address, start

    def _guards(self, group: Group) -> int:
        start = len(self._numbers)
        self._numbers.append(len(group.guards))
        for guard in group.guards:
            self._numbers += [len(guard), *(self._bitmaps[unit.node] for unit in guard)]
        return start

    def _new_bitmap(self) -> int:
        self._bitmap_count += 1
        return self._bitmap_count - 1

    def run(self, batch: Batch, words: Array, fuel: int) -> Frame:
        """`words` is a copy of its own, with those of the batch filled in."""
        rows = batch.rows
        bitmaps = np.empty((self._bitmap_count, 2, words_for(rows)), np.int64)
        columns = pooled(np.int64, self._column_count, -(-rows // BLOCK) * BLOCK)
        limited = bitmaps[0, driver.SURE]
        if self.with_limits:
            limited[:] = 0
        words[FUEL] = fuel
        for orders, external, bitmap, fields in self._phases:
            if len(orders) and not driver.drive(orders, self._table, words, rows, self._scratch(), columns, bitmaps):
                raise OutOfFuel
            if external:
                wanted = None if bitmap is None else rows_of(bitmaps[bitmap, driver.MAYBE])
                external.fill(batch, wanted, {name: columns[n, :rows].view(float) for name, n in fields.items()})
        if not (self.with_limits and limited.any()):
            return Frame(bitmaps, columns, None)
        bitmaps[self._limited_bitmaps, driver.MAYBE] |= limited
        bitmaps[self._limited_bitmaps, driver.SURE] &= ~limited
        return Frame(bitmaps, columns, limited)

    def _scratch(self) -> Array:
        """Each thread has its own. Only the pages that are used take memory."""
        scratch: Array | None = getattr(_scratch, "memory", None)
        if scratch is None or len(scratch) < self._scratch_bytes:
            scratch = _scratch.memory = aligned(self._scratch_bytes, np.uint8)
        return scratch


def _read_in_later_phases(groups: Sequence[Group]) -> set[Unit]:
    """A phase goes over the whole batch before its external does, so a block's values do not reach the next."""
    phases: dict[Unit, int] = {}
    phase = 0
    for group in groups:
        phases.update(dict.fromkeys(group.units, phase))
        phase += group.units[0].node.op == "external"
    return {used for unit in phases for used in unit.uses if phases[used] < phases[unit]}


def _columns_for(node: Node) -> int:
    return 2 if node.type is graph.WIDE else 1


def _in_column(number: int) -> Stored:
    return Stored(system_word(COLUMNS) + graph.word(number) * system_word(PITCH), ROW)


def _table_of(orders: list[list[int]]) -> Array:
    return np.array(orders, np.int64).reshape(-1, driver.GUARDS + 1)
