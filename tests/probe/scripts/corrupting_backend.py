"""A backend that traces a model correctly, and then spoils the program in one way. It stands in for `fx`."""

import itertools

import torch
from torch.fx._symbolic_trace import symbolic_trace as trace_correctly


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(6, 6)
        self.register_buffer("seen", torch.zeros(6))

    def forward(self, x, mask, total):
        hidden = self.layer(x)
        self.seen.add_(x.sum(0).detach())
        total.add_(1)
        return {
            "weights": hidden.masked_fill(~mask, -torch.inf).softmax(-1),
            "small": hidden * 0.02,
            "best": hidden.argmax(-1),
            "positive": hidden > 0,
            "large": hidden.repeat(50, 50),
            "filled": torch.cat([hidden, hidden[:1] * 0 - 1e9]),
            "logs": (hidden.detach() * 0).log(),
            "halves": hidden.chunk(2),
            "rows": x.shape[0],
            "rate": 0.25,
            "nothing": None,
        }


def inputs():
    return (torch.randn(4, 6), torch.ones(4, 6, dtype=torch.bool), torch.zeros(2, dtype=torch.long)), {}


def _output(name, change):
    def corrupted(program, run, *args):
        result = run(*args)
        return {**result, name: change(result[name])}

    return corrupted


def _element(name, change):
    def one(tensor):
        tensor = tensor.clone()
        tensor.view(-1)[-2] = change(tensor.view(-1)[-2])
        return tensor

    return _output(name, one)


def _stale_buffer(program, run, *args):
    before = program.seen.clone()
    result = run(*args)
    program.seen.copy_(before)
    return result


def _overwritten_input(program, run, x, *rest):
    result = run(x, *rest)
    x.zero_()
    return result


def _drifting_weights(program, run, *args):
    result = run(*args)
    program.layer.weight.data.mul_(1.01)
    return result


def _built_in_input(program, run, x, *rest):
    return run(vars(program).setdefault("first", x), *rest)


def _from_the_third_call(program, run, *args):
    late = next(vars(program).setdefault("calls", itertools.count())) >= 2
    return _output("small", lambda small: small + late)(program, run, *args)


def _gradient(change):
    """The same values, with another gradient."""
    return _output("large", lambda large: large.detach() + change(large - large.detach()))


def _no_input_gradient(program, run, x, *rest):
    return run(x.detach(), *rest)


CORRUPTIONS = {
    "none": lambda program, run, *args: run(*args),
    "a dropped mutation": lambda program, run, x, mask, total: run(x, mask, total.clone()),
    "an overwritten input": _overwritten_input,
    "a stale buffer": _stale_buffer,
    "swapped outputs": _output("halves", lambda halves: halves[::-1]),
    "a missing output": _output("halves", lambda halves: halves[:1]),
    "a changed dtype": _output("small", torch.Tensor.double),
    "a changed shape": _output("best", lambda best: best[None]),
    "an integer off by one": _element("best", lambda value: value + 1),
    "a flipped boolean": _element("positive", torch.logical_not),
    "a Python integer off by one": _output("rows", lambda rows: rows + 1),
    "a Python integer turned float": _output("rows", float),
    "a Python float off by 0.1%": _output("rate", lambda rate: rate * 1.001),
    "a tensor for None": _output("nothing", lambda _: torch.zeros(())),
    "one wrong element in a large tensor": _element("large", lambda value: value + 0.01),
    "an error of 0.1% in small values": _output("small", lambda small: small * 1.001),
    "an error of 5%": _output("small", lambda small: small * 1.05),
    "an error beside huge values": _output("filled", lambda filled: filled + 0.01),
    "a round trip through fp16": _output("large", lambda large: large.half().float()),
    "a NaN": _element("weights", lambda _: torch.nan),
    "a finite number for infinity": _output("logs", torch.nan_to_num),
    "an ignored mask": lambda program, run, x, mask, total: run(x, torch.ones_like(mask), total),
    "drifting weights": _drifting_weights,
    "a built-in input": _built_in_input,
    "an error from the third call on": _from_the_third_call,
    "a gradient off by 0.1%": _gradient(lambda zero: zero * 1.001),
    "a cut gradient": _gradient(lambda zero: zero * 0),
    "no gradient for an input": _no_input_gradient,
}


def install(name):
    def symbolic_trace(model):
        program = trace_correctly(model)
        run = program.forward
        program.forward = lambda *args: CORRUPTIONS[name](program, run, *args)
        return program

    torch.fx.symbolic_trace = symbolic_trace
