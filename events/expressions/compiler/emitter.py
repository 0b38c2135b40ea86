"""Writing a step as an LLVM function: its loops, branches and lists."""

import contextlib
from collections import ChainMap
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from llvmlite import ir
from numba.core import cgutils

from ...errors import Invalid
from . import graph
from .graph import FALSE, ROW, ROW_IN_BLOCK, WIDE, Loop, Node, loops_of, parts_of, walk
from .instructions import DTYPES, I8, I64, TYPES, element, instruction, load, store
from .sorting import sort
from .steps import BLOCK, FUEL, LIMITED, LISTS, MOST_LISTED, MOST_PASSES, Step

_WORDS = I64.as_pointer()
_SIGNATURE = ir.FunctionType(ir.VoidType(), [_WORDS, _WORDS, I64, I64, _WORDS, I8.as_pointer()])
#: Nodes that are needed in several branches are written once for each, which must not go on for ever.
_MOST_NODES = 200_000
#: A row of a list starts with a place in the sorted order, and its key.
_KEY_AT, _VALUES_AT = 8, 24


class Emitter:
    def __init__(self, step: Step, module: Any) -> None:
        self._step = step
        function = ir.Function(module, _SIGNATURE, "step")
        function.attributes.add("nounwind")
        self._words, places, self._start, self._count, self._rows, self._out = function.args
        self._out.add_attribute("noalias")
        self._builder = ir.IRBuilder(function.append_basic_block())
        #: The nodes that have been computed on every way to the present instruction.
        self._values: ChainMap[Node, Any] = ChainMap()
        for number, node in enumerate(step.words):
            self._values[node] = self._word(self._builder.load(self._builder.gep(places, [I64(number)])))
        self._emitted = self._depth = 0
        #: The passes that the present event may still take; negative once it is past a limit.
        self._passes = self._variable(I64(0))
        self._fused = {fold: group for group in step.fused for fold in group}
        #: For each list: where its rows start, and where in a row each value is. The last place is a row's size.
        self._layouts: dict[Node, tuple[int, dict[Node | None, int]]] = {}
        #: The room that its lists take.
        self.list_bytes = 0
        self._lay_out_lists()

    def _lay_out_lists(self) -> None:
        values: dict[Node, dict[Node, None]] = {node: {} for node in self._step.nodes if node.op == "list"}
        for node in self._step.nodes:
            if node.op == "at" and node not in self._step.loads:
                values[node.args[0]][node.args[3]] = None
        for node, own in values.items():
            places: dict[Node | None, int] = {}
            size = _VALUES_AT if node.detail[1] else 0
            for value in own:
                places[value] = size
                size += 16 if value.type is WIDE else 8
            places[None] = size
            self._layouts[node] = self.list_bytes, places
            self.list_bytes += (MOST_LISTED + 9) * size  # With room to spare, so that lists start in other cache sets.

    def emit(self) -> None:
        if self._step.listed:
            self._emit_listed()
        else:
            (node,) = self._step.results
            with cgutils.for_range(self._builder, self._count) as loop:
                self._enter_event(loop.index)
                value = self.value(node)
                value = self._builder.zext(value, I8) if value.type == TYPES[graph.BOOL] else value
                self._builder.store(
                    value, self._builder.gep(self._builder.bitcast(self._out, value.type.as_pointer()), [loop.index])
                )
        self._builder.ret_void()

    def _emit_listed(self) -> None:
        builder = self._builder
        results = [(node, stored) for node, stored in self._step.results.items() if stored]
        self._enter_event(I64(0))
        for _, stored in results:
            self.value(stored.address)
        with builder.if_then(builder.icmp_signed("<", self._count, I64(BLOCK))), self._scope():
            for node, stored in results:
                first = element(builder, DTYPES[node.type], *map(self.value, stored))
                cgutils.memset(builder, first, I64(BLOCK * int(DTYPES[node.type][1:])), 0)
        with cgutils.for_range(builder, self._count) as loop:
            self._enter_event(builder.load(builder.gep(self._rows, [loop.index])))
            with self._limited(loop):
                for node, stored in results:
                    store(builder, self.value(node), *map(self.value, stored))

    def _enter_event(self, row_in_block: Any) -> None:
        self._values[ROW_IN_BLOCK] = row_in_block
        self._values[ROW] = self._builder.add(self._start, row_in_block)

    @contextlib.contextmanager
    def _limited(self, loop: Any) -> Iterator[None]:
        """Charge an event's passes to the batch, mark the event if it is past a limit, and stop if the batch is."""
        if not has_limits(self._step.nodes):
            yield
            return
        builder = self._builder
        fuel = self._word(I64(FUEL))
        granted = builder.select(builder.icmp_signed("<", fuel, I64(MOST_PASSES)), fuel, I64(MOST_PASSES))
        builder.store(granted, self._passes)
        yield
        left = builder.load(self._passes)
        is_past = builder.icmp_signed("<", left, I64(0))
        fuel = builder.sub(fuel, builder.sub(granted, builder.select(is_past, I64(-1), left)))
        builder.store(fuel, builder.gep(self._words, [I64(FUEL)]))
        with cgutils.if_unlikely(builder, is_past):
            row = self._values[ROW]
            bits = element(builder, "i8", self._word(I64(LIMITED)), builder.lshr(row, I64(6)))
            builder.store(builder.or_(builder.load(bits), builder.shl(I64(1), builder.and_(row, I64(63)))), bits)
            with builder.if_then(builder.icmp_signed("<", fuel, I64(0))):
                loop.do_break()

    def _word(self, place: Any) -> Any:
        return self._builder.load(self._builder.gep(self._words, [place]))

    def _variable(self, value: Any) -> Any:
        variable = cgutils.alloca_once(self._builder, value.type)
        self._builder.store(value, variable)
        return variable

    @contextlib.contextmanager
    def _scope(self) -> Iterator[None]:
        self._values = self._values.new_child()
        yield
        self._values = self._values.parents

    def value(self, root: Node) -> Any:
        for node in walk([root], self._needed_first):
            if node not in self._values:
                self._values[node] = self._compute(node)
        return self._values[root]

    def _needed_first(self, node: Node) -> Iterable[Node]:
        if node in self._values:
            return ()
        if node in self._step.loads:
            return (self._step.loads[node],)
        if node.op in ("fold", "list"):
            return ()
        if node.op == "at":
            return node.args[:3]
        if node.op == "only if":
            return node.args[:1] if node.heavy_inside else node.args[1:]
        return node.args

    def _compute(self, node: Node) -> Any:
        self._emitted += 1
        if self._emitted > _MOST_NODES:
            raise Invalid("an expression on lists is too complex to compile; simplify it")
        if node in self._step.loads:
            return self._values[self._step.loads[node]]
        match node.op:
            case "pick":
                return self._values[node.args[0]][node.detail]
            case "only if":
                return self._branch(node) if node.heavy_inside else [self._values[part] for part in node.args[1:]]
            case "fold":
                self._fold(self._fused.get(node, [node]))
                return self._values[node]
            case "list":
                return self._list(node)
            case "at":
                return self._at(node)
            case "append":
                return self._append(*(self._values[arg] for arg in node.args))
        return instruction(self._builder, node, [self._values[arg] for arg in node.args])

    def _branch(self, node: Node) -> list[Any]:
        condition, *parts = node.args
        results = [self._variable(TYPES[part.type](0)) for part in parts]
        with self._builder.if_then(self._values[condition]), self._scope():
            for part, result in zip(parts, results, strict=True):
                self._builder.store(self.value(part), result)
        return [self._builder.load(result) for result in results]

    def _hoist(self, body: Iterable[Node]) -> None:
        """Compute whatever in a loop's body does not change in it."""

        def is_ready(node: Node) -> bool:
            return all(variable in self._values for variable in node.free)

        for node in walk(body, lambda node: () if is_ready(node) else node.args[:3] if node.op == "at" else node.args):
            if is_ready(node):
                self.value(node)

    @contextlib.contextmanager
    def _loops(self, nests: Sequence[Sequence[Loop]], body: Sequence[Node]) -> Iterator[None]:
        """One nest of loops, which stands for several with the same bounds."""
        builder = self._builder
        with contextlib.ExitStack() as stack:
            for level, loop in enumerate(nests[0]):
                self._hoist([*(bound for inner in nests[0][level:] for bound in inner[1:]), *body])
                start, stop = self.value(loop.start), self.value(loop.stop)
                if self._depth:
                    stop = self._charged(start, stop)
                index = stack.enter_context(cgutils.for_range(builder, stop, start)).index
                stack.enter_context(self._scope())
                self._values.update({nest[level].counter: index for nest in nests})
                self._depth += 1
            yield
            self._depth -= len(nests[0])

    def _charged(self, start: Any, stop: Any) -> Any:
        """Where a loop within a loop stops: at once, if it would take the event past its limit."""
        builder = self._builder
        stop = builder.select(builder.icmp_signed("<", start, stop), stop, start)
        left = builder.sub(builder.load(self._passes), builder.sub(stop, start))
        builder.store(left, self._passes)
        return builder.select(builder.icmp_signed("<", left, I64(0)), start, stop)

    def _fold(self, folds: Sequence[Node]) -> None:
        builder = self._builder
        carried, first, updated = ([each for fold in folds for each in parts_of(fold)[:3][n]] for n in range(3))
        done = parts_of(folds[0])[3]
        variables = {each: self._variable(self.value(value)) for each, value in zip(carried, first, strict=True)}
        end = builder.append_basic_block()
        with self._loops(list(map(loops_of, folds)), [*updated, done]):
            self._values.update({each: builder.load(variable) for each, variable in variables.items()})
            for value, variable in zip(list(map(self.value, updated)), variables.values(), strict=True):
                builder.store(value, variable)
            if done is not FALSE:
                with builder.if_then(self.value(done)):
                    builder.branch(end)
        builder.branch(end)
        builder.position_at_end(end)
        for fold in folds:
            self._values[fold] = [builder.load(variables[each]) for each in parts_of(fold)[0]]

    def _list(self, node: Node) -> list[Any]:
        """Gives its size, whether it is flagged, and its address."""
        builder = self._builder
        depth, is_sorted, descending = node.detail
        keep, flag, key = node.args[3 * depth : 3 * depth + 3]
        offset, places = self._layouts[node]
        address = builder.add(self._word(I64(LISTS)), I64(offset))
        cells = [(value, place) for value, place in places.items() if value] + ([(key, _KEY_AT)] if is_sorted else [])
        size, flagged = self._variable(I64(0)), self._variable(TYPES[graph.BOOL](0))
        with self._loops([loops_of(node)], [keep, flag, *(value for value, _ in cells)]):
            kept = self.value(keep)
            builder.store(builder.or_(builder.load(flagged), builder.and_(kept, self.value(flag))), flagged)
            count = builder.load(size)
            row = builder.add(address, builder.mul(self._at_most_listed(count), I64(places[None])))
            # Writing a row that the next will overwrite costs less than a branch that cannot be foreseen.
            heavy = any(value.heavy_inside for value, _ in cells)
            with builder.if_then(kept) if heavy else contextlib.nullcontext(), self._scope():
                for value, place in cells:
                    store(builder, self.value(value), builder.add(row, I64(place)), I64(0))
            builder.store(builder.add(count, builder.zext(kept, I64)), size)
        count = builder.load(size)
        too_long = builder.icmp_signed(">", count, I64(MOST_LISTED))
        builder.store(builder.select(too_long, I64(-1), builder.load(self._passes)), self._passes)
        count = builder.select(too_long, I64(0), count)
        if is_sorted:
            sort(builder, address, count, places[None], _KEY_AT, DTYPES[key.type], descending)
        return [count, builder.load(flagged), address]

    def _at_most_listed(self, count: Any) -> Any:
        return self._builder.select(self._builder.icmp_signed("<", count, I64(MOST_LISTED)), count, I64(MOST_LISTED))

    def _at(self, node: Node) -> Any:
        builder = self._builder
        owner, index, allowed, value = node.args
        places, address = self._layouts[owner][1], self._values[owner][2]
        index, allowed = self._values[index], self._values[allowed]
        if owner.detail[1]:
            index = load(builder, "i8", builder.add(address, builder.mul(index, I64(places[None]))), I64(0), allowed)
        cell = builder.add(builder.add(address, I64(places[value])), builder.mul(index, I64(places[None])))
        return load(builder, DTYPES[value.type], cell, I64(0), allowed)

    def _append(self, area: Any, keep: Any, *parts: Any) -> Any:
        builder = self._builder
        count, room = (load(builder, "i8", area, I64(place)) for place in range(2))
        with builder.if_then(builder.and_(keep, builder.icmp_signed("<", count, room))):
            row = builder.add(area, builder.mul(builder.add(builder.mul(count, I64(len(parts))), I64(1)), I64(16)))
            for place, part in enumerate(parts):
                store(builder, part, builder.add(row, I64(16 * place)), I64(0))
        added = builder.zext(keep, I64)
        store(builder, builder.add(count, added), area, I64(0))
        return added


def has_limits(nodes: Iterable[Node]) -> bool:
    """Whether an event could take some nodes past a limit: by a list, or by a loop within a loop."""
    return any(node.op == "list" or (node.op == "fold" and (node.free or node.detail[0] > 1)) for node in nodes)
