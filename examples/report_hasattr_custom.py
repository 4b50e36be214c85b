"""torch.compile cannot ask a tensor for an attribute that was attached to it: fails on torch 2.3, right on 2.7."""

import torch


@torch.compile(backend="eager", fullgraph=True)
def scale(x):
    return x * 2 if hasattr(x, "marker") else x * 3


if __name__ == "__main__":
    x = torch.tensor([1.0, 4.0])
    x.marker = False
    print(scale(x))
    print(scale(torch.tensor([2.0, 5.0])))
