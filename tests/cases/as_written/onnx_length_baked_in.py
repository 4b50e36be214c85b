"""Declares a dynamic length to the ONNX exporter, while the model reads it as a Python number."""

import numpy as np
import onnxruntime
import torch


class Mean(torch.nn.Module):
    def forward(self, x):
        return x.sum(0) / len(x)


torch.onnx.export(
    Mean(),
    (torch.ones(4, 2),),
    "mean.onnx",
    input_names=["x"],
    dynamic_axes={"x": {0: "n"}},
    opset_version=17,
    dynamo=False,
)
session = onnxruntime.InferenceSession("mean.onnx")
for rows in (4, 8):
    print(session.run(None, {"x": np.ones((rows, 2), np.float32)}))
