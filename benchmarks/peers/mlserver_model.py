"""A NumPy runtime for MLServer, which stores nothing.

As a script it is a gRPC load generator: `PORT MODEL ROWS CALLS SECONDS`.
"""

import asyncio
import json
import os
import sys
import time

import grpc
import numpy as np
from mlserver import MLModel
from mlserver.codecs import NumpyCodec
from mlserver.grpc import dataplane_pb2
from mlserver.types import InferenceResponse

weights, intercept, cut = json.loads(os.environ["MODEL"])
weights = np.array(weights, np.float32)


class Logistic(MLModel):
    async def predict(self, payload):
        given = payload.inputs[0]
        data = getattr(given.data, "root", given.data)
        values = np.frombuffer(data[0], np.float32) if given.datatype == "BYTES" else np.array(data, np.float32)
        dot = values.reshape(-1, len(weights)) @ weights
        result = 1 / (1 + np.exp(-dot - intercept)) if self.name == "score" else np.flatnonzero(dot >= cut)
        return InferenceResponse(model_name=self.name, outputs=[NumpyCodec.encode_output("y", result)])


async def generate(port, model, rows, calls, seconds):
    # As one BYTES element, the matrix skips MLServer's conversion to a list of Python floats.
    message = dataplane_pb2.ModelInferRequest(model_name=model)
    tensor = message.inputs.add(name="x", datatype="BYTES", shape=[1])
    tensor.contents.bytes_contents.append(
        np.random.default_rng(0).standard_normal((int(rows), len(weights)), np.float32).tobytes()
    )
    body, answered = message.SerializeToString(), 0
    async with grpc.aio.insecure_channel(f"127.0.0.1:{port}") as channel:
        infer = channel.unary_unary("/inference.GRPCInferenceService/ModelInfer")
        await infer(body, wait_for_ready=True, timeout=60)
        start = time.perf_counter()

        async def keep_calling():
            nonlocal answered
            while time.perf_counter() < start + float(seconds):
                await infer(body)
                answered += 1

        await asyncio.gather(*(keep_calling() for _ in range(int(calls))))
    print(answered / (time.perf_counter() - start))


if __name__ == "__main__":
    asyncio.run(generate(*sys.argv[1:]))
