"""The options and events with which a model is trained again on a trigger's labels."""

from typing import Any

import numpy as np
import pyarrow as pa

from ...events.arrow.arrays import wrap
from ...events.arrow.batch import Batch
from ...events.arrow.tables import table_of
from ...events.errors import Invalid, TooLarge
from ...events.formats.output import encode
from ...events.formats.registry import Format
from ...events.kernels.jit import Array
from ...filters.accounting.kept_columns import SEQ, WEIGHT
from ...models.options import TAKEN_BY, Options
from ..store.chunks import KEPT, MAX_SEQ
from ..store.pages import PageQuery
from .efficiency import NO_LABELS, labelled_span, stand_ins
from .kept_index import PAGE
from .labels import TriggerLabels


def training_options(labels: TriggerLabels, card: dict[str, Any], given: dict[str, Any]) -> Options:
    """Those of the card, as far as they apply to the kind that is wanted."""
    kind = given.get("kind", card["kind"])
    inherited = Options.model_fields.keys() - {"exclude", *(() if kind == card["kind"] else TAKEN_BY)}
    options = {name: value for name, value in card.items() if name in inherited} | given
    signal = labels.signal(given.get("positive"))
    positive = signal if signal in labels.codes and kind != "linear" else None
    return Options.of(**options | {"label": options.get("label") or "label", "weight": WEIGHT, "positive": positive})


def training_set(labels: TriggerLabels, column: str, most_bytes: int) -> Array:
    """The labelled events and their weights, as an Arrow stream. A repeat has weight 0, so each event comes once."""
    rows = labels.index.rows
    labelled = (rows["label"] > 0) & ~rows["repeat"]
    if not labelled.any():
        raise Invalid(f"{NO_LABELS}, so there is nothing to train on")
    rows = labelled_span(rows, labelled)
    weights = rows["weight"] * stand_ins(rows["group"], rows["label"] > 0, len(labels.index.groups))
    rows = rows[weights > 0]
    weights = weights[weights > 0]
    seqs = rows["seq"].copy()
    classes = list(labels.codes)
    values = pa.array(classes if len(set(map(type, classes))) == 1 else list(map(str, classes)))
    pages = labels.hosted.pages(KEPT, PageQuery(int(seqs.min(initial=MAX_SEQ)) - 1, PAGE), int(seqs.max(initial=0)))
    batches = []
    size = 0
    for batch in (batch for page in pages for batch in page.to_batches()):
        _, wanted, places = np.intersect1d(np.array(batch[SEQ]), seqs, True, True)
        if not len(wanted):
            continue
        events = Batch.of(batch).take(wanted).arrow
        events = events.drop_columns([name for name in (column, WEIGHT) if name in events.schema.names])
        events = events.append_column(column, values.take(wrap(rows["label"][places] - 1)))
        batches.append(events.append_column(WEIGHT, wrap(weights[places])))
        size += batches[-1].nbytes
        if size > most_bytes:
            raise TooLarge(f"the labelled events take over {most_bytes:,} bytes; raise EVENTSIEVE_MAX_DECODED_BYTES")
    if not batches:
        raise Invalid("no labelled event is still stored with a positive weight, so there is nothing to train on")
    return np.frombuffer(encode(table_of(batches), Format.ARROW_STREAM), np.uint8)
