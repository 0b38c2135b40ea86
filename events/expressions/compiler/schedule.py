"""Dividing a graph into units of work, and putting them in order.

Cheap work is dense: it is done for every event, in vector loops. A heavy unit, such as a loop over a list or a model,
is done once, for the events that any of its users needs it for. It knows those by its guards.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from .graph import FALSE, Node, T, loops_of, parts_of, walk

#: Conditions that all hold wherever something is needed.
Guard = frozenset[Node]
ALWAYS: Guard = frozenset()

#: Dense work that costs this much is stored, rather than done again for another user.
_WORTH_STORING = 8
#: Past these bounds a unit is done for more events than need it, which is always right.
_MOST_GUARDS, _MOST_GUARDS_INSIDE, _DEEPEST = 2048, 8, 50
_MOST_IN_A_STEP = 32


@dataclass(eq=False)
class Unit:
    node: Node
    heavy: bool
    #: The units that it reads, each with the guards under which it does.
    uses: dict["Unit", set[Guard]] = field(default_factory=dict)
    #: It is needed wherever one of these holds.
    guards: set[Guard] = field(default_factory=set)
    #: The nodes of it that other units read.
    read: dict[Node, None] = field(default_factory=dict)
    #: The number of its group, once it has one.
    place: int | None = None


@dataclass(eq=False)
class Group:
    """Units that are done in one go. Only heavy ones share a group, and then have the same guards."""

    units: list[Unit]
    #: Of each guard, the dense units that give its conditions.
    guards: frozenset[frozenset[Unit]]

    def fused(self) -> list[list[Node]]:
        """Plain folds over the same range, of which none needs another."""
        levels: dict[Unit, int] = {}
        folds = defaultdict(list)
        for unit in self.units:
            levels[unit] = 1 + max((levels.get(used, 0) for used in unit.uses), default=0)
            node = unit.node
            if node.op == "fold" and node.detail[0] == 1 and parts_of(node)[3] is FALSE:
                folds[levels[unit], *loops_of(node)[0][1:]].append(node)
        return [group for group in folds.values() if len(group) > 1]


class Schedule:
    def __init__(self, roots: Mapping[Node, set[Guard]], conditions: Mapping[Node, Node]) -> None:
        """Each root is needed under its guards. `conditions` has the roots that stand for conditions."""
        #: A dense unit for each root, and for each condition of a guard.
        self.roots: dict[Node, Unit] = {}
        self.groups: list[Group] = []
        self._conditions = conditions
        self._units: dict[Node, Unit] = {}
        self._shared = _shared_among(list(roots))
        self._under_way: set[Unit] = set()
        self._open: dict[frozenset[frozenset[Unit]], int] = {}
        for node, guards in roots.items():
            self._root(node).guards = _simplified(guards)
        for unit in reversed(list(self.reached(list(self.roots.values())))):
            for used, inside in unit.uses.items():
                used.guards = _simplified(used.guards | {outer | inner for outer in unit.guards for inner in inside})
        for unit in list(self.roots.values()):
            self._place(unit)

    @staticmethod
    def reached(units: Sequence[Unit]) -> Iterator[Unit]:
        """Some units and all that they read, each after what it reads."""
        return walk(units, lambda unit: unit.uses)

    def _root(self, node: Node) -> Unit:
        if node not in self.roots:
            self.roots[node] = root = Unit(node, heavy=False)
            new = self._find_uses(root, [node])
            while new:
                unit = new.pop()
                new += self._find_uses(unit, unit.node.args)
        return self.roots[node]

    def _unit_node(self, node: Node, user: Unit) -> Node | None:
        """The node of the unit that gives this one to a user, if it comes from a unit."""
        if node.free:
            return None
        if node.op == "at" or (node.op == "pick" and node.args[0].op == "list"):
            return None if user.heavy else node  # A list lasts for one event, so each heavy step writes its own.
        if node.op == "pick" and node.args[0].op in ("fold", "external"):
            return node.args[0]
        return node if node.op == "call" or node in self._shared else None

    def _find_uses(self, user: Unit, nodes: Sequence[Node]) -> list[Unit]:
        """Returns the units that are new."""
        new = []
        seen: defaultdict[Node, set[Guard]] = defaultdict(set)
        stack = [(node, ALWAYS) for node in reversed(nodes)]
        while stack:
            node, guard = stack.pop()
            guard = guard if node.heavy and len(seen[node]) < _MOST_GUARDS_INSIDE else ALWAYS
            if guard in seen[node] or ALWAYS in seen[node]:
                continue
            seen[node].add(guard)
            if owner := self._unit_node(node, user):
                if owner not in self._units:
                    self._units[owner] = Unit(owner, heavy=owner not in self._shared)
                    new.append(self._units[owner])
                self._units[owner].read[node] = None
                user.uses.setdefault(self._units[owner], set()).add(guard)
            elif node.op == "only if" and not node.args[0].free:
                stack += [(part, guard | {node.args[0]}) for part in node.args[:0:-1]]
                stack.append((node.args[0], guard))
            else:
                stack += [(arg, guard) for arg in reversed(node.args)]
        return new

    def _place(self, goal: Unit) -> None:
        for unit in walk([goal], lambda unit: () if unit.place is not None else unit.uses):
            if unit.place is None:
                self._place_one(unit)

    def _place_one(self, unit: Unit) -> None:
        guards: frozenset[frozenset[Unit]] = frozenset()
        if unit.heavy:
            self._under_way.add(unit)
            guards = frozenset(_simplified({self._usable(guard) for guard in unit.guards}))
            self._under_way.remove(unit)
        shares = unit.heavy and unit.node.op != "external"
        place = self._open.get(guards) if shares else None
        if (
            place is None
            or len(self.groups[place].units) == _MOST_IN_A_STEP
            or any(used.place > place for used in unit.uses)  # type: ignore[operator]
        ):
            place = len(self.groups)
            self.groups.append(Group([], guards))
            if shares:
                self._open[guards] = place
        unit.place = place
        self.groups[place].units.append(unit)

    def _usable(self, guard: Guard) -> frozenset[Unit]:
        """The units of a guard's conditions, but for those that must wait for a unit which waits for them."""
        usable = []
        for condition in guard:
            unit = self._root(self._conditions.get(condition, condition))
            if unit.place is None:
                if len(self._under_way) > _DEEPEST or not self._under_way.isdisjoint(self.reached([unit])):
                    continue
                self._place(unit)
            usable.append(unit)
        return frozenset(usable)


def _simplified(guards: set[frozenset[T]]) -> set[frozenset[T]]:
    return {frozenset()} if not guards or ALWAYS in guards or len(guards) > _MOST_GUARDS else guards


def _shared_among(roots: Sequence[Node]) -> set[Node]:
    """The largest pieces of dense work that several roots have in common, where that is worth storing."""
    owners: dict[Node, Node] = {}
    shared = set()

    def children(root: Node, node: Node) -> Sequence[Node]:
        if node.cost < _WORTH_STORING or node.free:
            return ()
        if owners.setdefault(node, root) is root or node.op in ("pick", "only if", "at"):
            return node.args
        shared.add(node)
        return ()

    for root in roots:
        for _ in walk([root], lambda node, root=root: children(root, node)):  # type: ignore[misc]
            pass
    return shared
