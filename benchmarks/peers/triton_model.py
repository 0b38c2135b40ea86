"""The model for Triton's Python backend. It stores nothing."""

import json
import os

import numpy as np
import triton_python_backend_utils as backend

weights, intercept, cut = json.loads(os.environ["MODEL"])
weights = np.array(weights, np.float32)


class TritonPythonModel:
    def initialize(self, arguments):
        self.scoring = arguments["model_name"].startswith("score")

    def execute(self, requests):
        responses = []
        for request in requests:
            dot = backend.get_input_tensor_by_name(request, "x").as_numpy() @ weights
            result = 1 / (1 + np.exp(-dot - intercept)) if self.scoring else dot >= cut
            responses.append(backend.InferenceResponse([backend.Tensor("y", result[:, None])]))
        return responses
