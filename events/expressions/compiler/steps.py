"""Steps: the functions that a program is made of. Each computes some nodes for the events of one block.

A step is `void step(words, places, start, count, rows, out)`. It finds the nth word that it needs at
`words[places[n]]`, so steps that differ only in their columns and thresholds share their code.
"""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from .graph import Node, walk, word

BLOCK = 2048
#: The most passes through loops within loops, for one event in one step.
MOST_PASSES = 1 << 24
#: The most elements that an event's list can have, if it must be written down.
MOST_LISTED = 1 << 16

# The first words of every program. FUEL is how many more such passes the batch may take.
FUEL, LIMITED, SCRATCH, COLUMNS, PITCH, LISTS = range(6)
SYSTEM_WORDS = "fuel", "bitmap of events past a limit", "scratch", "columns", "bytes a column", "room for lists"


def system_word(place: int) -> Node:
    return word(SYSTEM_WORDS[place])


class Stored(NamedTuple):
    """Where a node's values are kept between steps."""

    address: Node
    place: Node


class Step:
    """A dense step writes one node to `out` for every event, in a loop that vectorises.

    A listed step goes through the events in `rows`, and stores several nodes. For the other events it stores 0.
    """

    def __init__(
        self,
        results: Mapping[Node, Stored | None],
        loads: Mapping[Node, Node],
        fused: Sequence[Sequence[Node]] = (),
    ) -> None:
        """`loads` stand for what earlier steps have stored. The folds of each `fused` group share one loop."""
        self.results = results
        self.loads = loads
        self.fused = fused
        self.listed = None not in results.values()

    def children(self, node: Node) -> Iterable[Node]:
        return (self.loads[node],) if node in self.loads else node.args

    @cached_property
    def nodes(self) -> list[Node]:
        places = [node for stored in self.results.values() if stored for node in stored]
        return list(walk([*self.results, *places], self.children))

    @cached_property
    def words(self) -> list[Node]:
        return [node for node in self.nodes if node.op == "word"]

    @cached_property
    def shape(self) -> Hashable:
        """It is equal for steps whose code is."""
        numbers = {node: number for number, node in enumerate(self.nodes)}
        nodes = tuple(
            (numbers[self.loads[node]],)
            if node in self.loads
            else (
                node.op,
                node.type,
                None if node.op in ("word", "variable") else repr(node.detail),
                *map(numbers.get, node.args),
            )
            for node in self.nodes
        )
        results = tuple((numbers[node], *map(numbers.get, stored or ())) for node, stored in self.results.items())
        return nodes, results, tuple(tuple(map(numbers.get, group)) for group in self.fused)
