"""Expressions compiled for the types of the columns that they read, and running them on a batch."""

import threading
from collections.abc import Callable, Hashable
from typing import Generic, NamedTuple, TypeVar

from ..arrow.batch import Batch
from ..arrow.layout import Layout
from ..errors import Invalid, TooLarge
from ..kernels.jit import Array
from .columns import Columns
from .compiler.program import Frame, OutOfFuel, Program, Request
from .sources import Locator
from .values import Fault

T = TypeVar("T")

#: The most passes through loops within loops that a batch may take; and that it may take while it is hurried.
MOST_PASSES, _HURRIED_PASSES = 1 << 30, 100_000


class TakesLong(Exception):
    """Work that was to be quick needs compiling, or has many pairs to go through. Nothing has changed."""


class Version(NamedTuple, Generic[T]):
    #: What the builder returned, which says where things are in a frame.
    places: T
    program: Program
    locator: Locator
    #: The program's words. That of a fault is its number among the `faults`.
    words: Array
    faults: list[Fault]


class Compiled(Generic[T]):
    """Code takes a column to have no nulls until a batch has one there, and is then compiled again."""

    def __init__(self, layout: Layout, build: Callable[[Columns, Request], T], trusting: bool = True) -> None:
        """`build` says what to compute. Unless it is `trusting`, the code is ready for nulls from the start."""
        self._layout = layout
        self._build = build
        self._untrusted: frozenset[Hashable] | None = frozenset() if trusting else None
        self._lock = threading.Lock()
        self.version = self._compile()

    def _compile(self) -> Version[T]:
        columns, request = Columns(self._layout, self._untrusted), Request()
        try:
            places = self._build(columns, request)
            locator = Locator(list(columns.sources.values()))
            program = Program(request, locator.words)
        except RecursionError:
            raise Invalid("the expressions are nested too deeply to compile") from None
        faults = [name for name in program.places if isinstance(name, Fault)]
        words = program.words.copy()
        words[[program.places[fault] for fault in faults]] = range(len(faults))
        locator.locate_literals(words)
        return Version(places, program, locator, words, faults)

    def run(
        self, batch: Batch, hurried: bool = False, given: Callable[[Version[T], Array], None] | None = None
    ) -> tuple[Version[T], Frame, object]:
        """`given` sets the words that are the caller's own. Text in the frame lasts as long as the last result does."""
        while True:
            version = self.version
            words = version.words.copy()
            faulty, held = version.locator.locate(batch, words)
            if not faulty:
                break
            if hurried:
                raise TakesLong
            with self._lock:
                if self.version is version:
                    self._untrusted = frozenset([*(self._untrusted or ()), *faulty])
                    self.version = self._compile()
        if given:
            given(version, words)
        try:
            return version, version.program.run(batch, words, _HURRIED_PASSES if hurried else MOST_PASSES), held
        except OutOfFuel:
            if hurried:
                raise TakesLong from None
            raise TooLarge(
                f"the lists of one batch take more than {MOST_PASSES:,} steps through their pairs; "
                "cut the lists before pairing them, or send smaller batches"
            ) from None
