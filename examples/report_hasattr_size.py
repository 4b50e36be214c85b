"""torch.compile takes the wrong branch of `hasattr(x, "size")`: silently wrong on torch 2.7, right on 2.8."""

import torch


def scale(x):
    if hasattr(x, "size"):
        x = x * 2
    if hasattr(x, "stride"):
        x = x + 10
    return x - 1


compiled = torch.compile(scale, backend="eager")
print(compiled(torch.tensor([1.0, 2.0, 3.0])))
