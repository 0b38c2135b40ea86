"""Compiling every kernel, or loading it from the cache, before the first request needs it."""

import gc

import numpy as np
import pyarrow as pa

from ..events.arrow.arrays import strings, wrap
from ..events.arrow.batch import Batch
from ..events.formats.hints import Hints
from ..events.formats.json.flat import flat_objects
from ..events.formats.json.shape import as_objects
from ..events.formats.output import encode
from ..events.formats.registry import Format, decode
from ..events.limits import Allowance
from ..filters.runner import Run
from ..filters.trigger import Trigger
from ..models.warmup import warm_up_models


def warm_up() -> None:
    """Numba leaves a large heap, which every full collection would walk, now and later."""
    gc.disable()
    try:
        _call_every_kernel()
    finally:
        gc.enable()
    gc.collect()
    gc.freeze()


def _call_every_kernel() -> None:
    values = np.arange(4.0)
    models = {f"m{n}": model for n, model in enumerate(warm_up_models()) if model.classes}
    flat = pa.table({"x": wrap(values), "n": wrap(np.arange(4))})
    cuts = " and ".join(f"{name}.score > 0.5" for name in models)
    paths = {"all": {"when": f"n >= 0 and {cuts}"}, "some": {"prescale": 2}}
    menu = {"models": {name: name for name in models}, "paths": paths}
    for form in (Format.ARROW_STREAM, Format.ARROW_FILE):
        body = np.frombuffer(encode(flat, form), np.uint8).copy()
        Run(Trigger(menu, models).runner).evaluate(decode(body, form, Hints(), Allowance(1 << 20, 4)))
    Batch.of(flat.to_batches()[0]).take(np.arange(2))
    _ = Trigger(menu | {"id": "name"}, models).run(flat.append_column("name", strings("abcd"))).kept
    _judge_with_every_stage(flat)
    lists = pa.table({"x": pa.ListArray.from_arrays(wrap(np.arange(5, dtype=np.int32)), wrap(values))})
    nested = {"when": "x[0] > 0 and sum(x[x > 0]) > 0 and not any(first(x) > 0)", "max_rate": "1/s"}
    Trigger({"paths": {"nested": nested}}).run(lists)
    as_objects(b"{}", None)
    flat_objects(b'{"x": "a"}' * 1000, Hints())
    list(decode(np.frombuffer(b"x,name\n1,a", np.uint8), Format.CSV, Hints(), Allowance(1 << 20, 4)))


def _judge_with_every_stage(events: pa.Table) -> None:
    paths = {
        "best": {"rank": "x", "keep": "1/s", "prescale": 2, "max_rate": "1/s"},
        "share": {"rank": "x", "keep": "1%"},
        "once": {"once_per": {"key": "n", "within": "1s"}},
        "undecided": {"when": "x / x > 0"},
    }
    menu = {"id": "n", "time": "x", "define": {"text": "'a'"}, "paths": paths}
    Trigger(menu).run(events)
    Trigger(menu | {"store": ["text"]}).run(events)
