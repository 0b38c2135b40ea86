"""The peer that a user would write: FastAPI, pyarrow and NumPy. It stores nothing."""

import json
import os

import numpy as np
import pyarrow as pa
from fastapi import FastAPI, Request, Response

weights, intercept, cut = json.loads(os.environ["MODEL"])
weights = np.array(weights, np.float32)
app = FastAPI()


def dot(batch):
    if batch.num_rows <= 1000:
        return np.asarray(batch.to_tensor(row_major=False)) @ weights
    total = np.zeros(batch.num_rows, np.float32)
    for column, weight in zip(batch.columns, weights, strict=True):
        total += column.to_numpy() * weight
    return total


@app.post("/events")
async def events(request: Request):
    kept = [np.flatnonzero(dot(batch) >= cut) for batch in pa.ipc.open_stream(await request.body())]
    return Response(b'{"kept":%d}' % sum(map(len, kept)), media_type="application/json")


@app.post("/score")
async def score(request: Request):
    logits = np.concatenate([dot(batch) for batch in pa.ipc.open_stream(await request.body())]) + intercept
    batch, sink = pa.record_batch([1 / (1 + np.exp(-logits))], ["score"]), pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, batch.schema) as writer:
        writer.write_batch(batch)
    return Response(sink.getvalue().to_pybytes(), media_type="application/vnd.apache.arrow.stream")


@app.post("/discard")
async def discard(request: Request):
    async for _ in request.stream():
        pass
    return Response(b"{}", media_type="application/json")
