"""Adds votes into bins, exported for an older opset. (pytorch#125835)"""

import io

import onnxruntime
import torch


class Tally(torch.nn.Module):
    def forward(self, bins, votes):
        return torch.zeros(3).scatter_add(0, bins, votes)


model = Tally().eval()


bins, votes = torch.tensor([0, 2, 2, 2]), torch.arange(1.0, 5.0)
file = io.BytesIO()
torch.onnx.export(model, (bins, votes), file, dynamo=False, opset_version=13)
session = onnxruntime.InferenceSession(file.getvalue())
names = [i.name for i in session.get_inputs()]
run = lambda *a: torch.from_numpy(session.run(None, dict(zip(names, (t.numpy() for t in a))))[0])
print(run(bins, votes).tolist())
