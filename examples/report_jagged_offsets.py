"""TorchScript does not know the row offsets of a jagged nested tensor: fails on torch 2.7."""

import torch


def starts(rows):
    return rows.offsets()


rows = torch.nested.as_nested_tensor([torch.ones(2, 4), torch.ones(3, 4)], layout=torch.jagged)
print(starts(rows))
print(torch.jit.script(starts)(rows))
