"""Small scripts that make their own captures, each with the verdict that it earns and words that its result has."""

import textwrap
from typing import NamedTuple

from canitrace.probe.contract import ModelKind, ModelSource

_OPENING = """\
import copy, io, os, time
import torch
from torch import nn
fast = lambda f, **options: torch.compile(f, backend="eager", **options)
net, x = nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4), nn.Tanh(), nn.Linear(4, 2)).eval(), torch.randn(3, 4)
"""
FIRST_LINE = _OPENING.count("\n") + 1
# A compiler from a library, and so not one of the script's own, with a fault of our choosing.
FAULTY = """\
import importlib, sys, tempfile
library = tempfile.mkdtemp()
open(library + "/faulty.py", "w").write('''
def changing(change):
    return lambda graph, inputs: lambda *args: [change(out, args) for out in graph(*args)]
''')
sys.path.append(library)
from faulty import changing
"""


class Written(NamedTuple):
    verdict: str
    words: str
    body: str
    caveats: tuple = ()
    needs: str = ""


def run_written(bench, body, backend="as_written", scenario="default", *, files=None, timeout=300, **fields):
    source, files = written(body, files, **fields)
    return bench.run(source, backend, scenario, files=files, timeout=timeout)


def written(body, files=None, **fields):
    source = ModelSource(ModelKind.SCRIPT, entry="report.py", as_written=True, **fields)
    return source, {"report.py": (_OPENING + textwrap.dedent(body).lstrip("\n")).encode(), **(files or {})}


def _faulty(body):
    return FAULTY + textwrap.dedent(body)


_FOLD = """
class Fold(nn.Module):
    def forward(self, x):
        return x + 1 if x.sum() > 0 else x - 1
"""
_SESSION = """
import onnxruntime
def session_of(file):
    return onnxruntime.InferenceSession(file, providers=["CPUExecutionProvider"])
"""

CORRECT = {
    "Module.compile, a decorator and a bound forward": Written(
        "pass",
        "3 calls of 3 captures",
        """
        class Net(nn.Linear):
            def forward(self, x):
                return super().forward(x).relu()
        net, other = Net(4, 4), Net(4, 4)
        net.compile(backend="eager")
        other.forward = fast(other.forward)
        @torch.compile(backend="eager")
        def double(x):
            return x * 2
        double(other(x) + net(x))
        """,
    ),
    "one compiled function inside another": Written(
        "pass", "1 call", "inner = fast(lambda x: x.sin())\nfast(lambda x: inner(x) + 1, fullgraph=True)(x)"
    ),
    "a graph break": Written("partial", "1 graph break", "fast(lambda x: x.cos() if x.sum() > 0 else x.sin())(x)"),
    "training with Adam, batch norm and rounding of another kind": Written(
        "pass",
        "8 calls and 8 backward passes",
        _faulty("""
        def main():
            step = torch.compile(net.train(), backend=changing(lambda out, args: out * (1 + 3e-7)))
            optimiser = torch.optim.Adam(net.parameters(), 0.1)
            for _ in range(8):
                optimiser.zero_grad()
                (step(torch.randn(6, 4)) - torch.randn(6, 2)).square().mean().backward()
                optimiser.step()
        main()
        """),
    ),
    "clocks, temporary names and unseeded generators": Written(
        "pass",
        "2 calls",
        """
        import numpy, tempfile
        run, times, spare = fast(net), [], torch.empty(64)
        for _ in range(2):
            started = time.perf_counter()
            run(torch.tensor(numpy.random.default_rng().random((3, 4)), dtype=torch.float32))
            times.append(time.perf_counter() - started)
        name, whole_seconds, rounded = tempfile.mkdtemp(), int(sum(times) * 10), numpy.round(times, 1)
        """,
    ),
    "a script that counts its compiles": Written(
        "pass",
        "2 calls",
        """
        graphs = []
        def keep(graph, inputs):
            graphs.append(graph)
            return graph.forward
        run = torch.compile(net, backend=keep)
        run(x)
        assert len(graphs) == 1
        run(x + 1)
        """,
    ),
    "a check that is stricter than rounding": Written(
        "pass",
        "1 call",
        _faulty("assert torch.equal(torch.compile(net, backend=changing(lambda out, _: out * (1 + 3e-7)))(x), net(x))"),
        ("own_check",),
    ),
    "files that the first run leaves": Written(
        "pass", "1 call", 'os.mkdir("out")\nos.mkdir(os.path.expanduser("~/out"))\nfast(net)(x)\nraise SystemExit'
    ),
    "a scripted counter, called beside its original": Written(
        "pass",
        "2 calls",
        """
        class Count(nn.Module):
            def __init__(self):
                super().__init__()
                self.calls = 0
                self.register_buffer("total", torch.zeros(4))
            def forward(self, x):
                self.calls += 1
                self.total = self.total + x.sum(0)
                return x * self.calls + self.total
        model = Count()
        scripted = torch.jit.script(model)
        for _ in range(2):
            torch.testing.assert_close(scripted(x), model(x))
        assert scripted.calls == 2
        """,
        needs="torch.jit.script",
    ),
    "a trace that is frozen, saved and used while the original trains on": Written(
        "pass",
        "2 calls",
        """
        from torch.jit import freeze, load, save, trace
        traced, file = trace(net, x), io.BytesIO()
        save(freeze(traced), file)
        net.train()(x * 5)
        file.seek(0)
        load(file)(x), traced(x)
        """,
        needs="torch.jit.trace",
    ),
    "a loaded script that is trained": Written(
        "pass",
        "2 calls and 2 backward passes",
        """
        torch.jit.script(net).save("net.pt")
        loaded = torch.jit.load("net.pt").train()
        optimiser = torch.optim.SGD(loaded.parameters(), 0.1)
        for _ in range(2):
            loaded(x).square().sum().backward()
            optimiser.step()
        """,
        needs="torch.jit.script",
    ),
    "a trace made under autocast": Written(
        "pass",
        "1 call",
        """
        with torch.autocast("cpu", cache_enabled=False), torch.no_grad():
            traced = torch.jit.trace(nn.Linear(4, 2), x)
        traced(x)
        """,
        needs="torch.jit.trace",
    ),
    "a tracer object, a copy and a direct forward": Written(
        "pass",
        "2 calls",
        "module = torch.fx.GraphModule(net, torch.fx.Tracer().trace(net))\nmodule.forward(x)\ncopy.deepcopy(module)(x)",
    ),
    "an export that is never called": Written("pass", "on the example", "torch.export.export(net, (x,))"),
    "an fx trace that is never called": Written("pass", "on the example", "net(x)\ntorch.fx.symbolic_trace(net)"),
    "ONNX with an unused input, keywords and chosen outputs": Written(
        "pass",
        "1 call",
        _SESSION
        + """
class Two(nn.Module):
    def forward(self, unused, a, scale=None, b=None):
        return a - b, nn.functional.dropout(a * b, 0.5, self.training)
torch.onnx.export(Two(), (x, x + 1, {"b": x + 2}), "two.onnx", output_names=["less", "times"], **LEGACY)
session = session_of("two.onnx")
session.run(["times"], {item.name: torch.randn(3, 4).numpy() for item in session.get_inputs()})
""",
        needs="onnxruntime",
    ),
    "an ONNX file that is removed, and never run": Written(
        "pass", "on the example", 'torch.onnx.export(net, (x,), "n.onnx", **LEGACY)\nos.remove("n.onnx")', needs="onnx"
    ),
    "a variable that torch reads as it is imported": Written(
        "pass",
        "1 call",
        """
        os.environ["TORCHDYNAMO_VERBOSE"] = "1"
        fast(net)(x)
        assert torch._dynamo.config.verbose
        """,
    ),
    "torch.cond and dynamo's explain": Written(
        "pass",
        "1 call",
        """
        from functorch.experimental.control_flow import cond
        def choose(x):
            return cond(x.sum() > 0, lambda x: x.sin(), lambda x: x.cos(), [x])
        assert torch._dynamo.explain(lambda x: x + 1)(x).graph_count == 1
        torch.testing.assert_close(fast(choose, fullgraph=True)(x), choose(x))
        """,
    ),
    "a scripted module's list and loose tensor, read and set by the script": Written(
        "pass",
        "2 calls",
        """
        class Total(nn.Module):
            def __init__(self):
                super().__init__()
                self.total, self.sizes = torch.zeros(4), [0]
            def forward(self, x):
                self.sizes.append(x.size(0))
                self.total = self.total + x.sum(0)
                return self.total * len(self.sizes)
        scripted = torch.jit.script(Total())
        scripted(x)
        total, last = scripted.total.clone(), scripted.sizes[1]
        scripted.total, scripted.sizes = torch.ones(4), [5]
        scripted(x)
        """,
        needs="torch.jit.script",
    ),
    "a graph module that is compiled whole": Written(
        "pass", "1 call", "fast(torch.fx.symbolic_trace(net), fullgraph=True)(x)"
    ),
    "a hook on a graph module": Written(
        "pass",
        "1 call",
        """
        module, seen = torch.fx.symbolic_trace(net), []
        module.register_forward_hook(lambda module, args, output: seen.append(output))
        assert module(x) is seen[0]
        """,
    ),
    "ONNX with one tensor for two inputs, fed as a list and as an OrtValue": Written(
        "pass",
        "1 call",
        _SESSION
        + """
torch.onnx.export(nn.CosineSimilarity(), (x, x), "n.onnx", input_names=["a", "b"], **LEGACY)
session_of("n.onnx").run(None, {"a": x.tolist(), "b": onnxruntime.OrtValue.ortvalue_from_numpy(x.cos().numpy())})
""",
        needs="onnxruntime",
    ),
    "ONNX with a sequence among its outputs": Written(
        "pass",
        "1 call",
        _SESSION
        + """
class Rows(nn.Module):
    def forward(self, x):
        return [x[row] * 2 for row in range(x.size(0))], x + 1
rows = torch.jit.script(Rows())
torch.onnx.export(rows, (x,), "n.onnx", input_names=["x"], dynamic_axes={"x": {0: "n"}}, **LEGACY)
session_of("n.onnx").run(None, {"x": x[:2].numpy()})
""",
        needs="torch.jit.script",
    ),
    "a mapping that only eager is meant to reorder": Written(
        "pass",
        "1 call",
        """
        table = {"a1": 1, "b2": 2}
        def rotate(x):
            if not torch.compiler.is_compiling():
                table["a1"] = table.pop("a1")
            return x + 1
        fast(rotate)(x)
        """,
        caveats=("side_effects",),
    ),
    "an output that is the argument, and is only read": Written(
        "pass",
        "1 call",
        _faulty("torch.compile(lambda x: x * 1, backend=changing(lambda out, args: args[0]))(x).sum()"),
        caveats=("shared_memory",),
    ),
    "two ONNX files with one graph": Written(
        "pass",
        "2 calls of 2 captures",
        'for name in "ab":\n    torch.onnx.export(net, (x,), name + ".onnx", **LEGACY)',
        needs="onnx",
    ),
    "a compiled optimiser step": Written(
        "pass|partial",
        "2 calls",
        """
        optimiser = torch.optim.Adam(net.parameters(), 0.01)
        step = fast(lambda: optimiser.step())
        for _ in range(2):
            net(x).sum().backward()
            step()
        """,
    ),
}

FINDINGS = {
    "a wrong value, and the script's own assertion": Written(
        "wrong",
        "call 1 of torch.compile",
        _faulty("torch.testing.assert_close(torch.compile(net, backend=changing(lambda out, _: out + 1))(x), net(x))"),
    ),
    "a wrong gradient": Written(
        "wrong",
        "backward pass after call 1",
        _faulty("torch.compile(net, backend=changing(lambda out, _: 2 * out - out.detach()))(x).sum().backward()"),
    ),
    "a gradient that only an optimiser holds": Written(
        "wrong",
        "optimiser.param_groups[0]['params'][0].grad",
        _faulty("""
        optimiser = torch.optim.SGD([torch.ones(3, requires_grad=True)], 0.1)
        run = torch.compile(lambda w: w * 2, backend=changing(lambda out, _: 2 * out - out.detach()))
        run(optimiser.param_groups[0]["params"][0]).sum().backward()
        """),
    ),
    "a write to an argument": Written(
        "wrong",
        "args[0]",
        _faulty("torch.compile(lambda x: x + 1, backend=changing(lambda out, args: (args[0].zero_(), out)[1]))(x)"),
    ),
    "an output that is the argument": Written(
        "fragile",
        "shares memory with args[0]",
        _faulty("""
        def main(y):
            torch.compile(lambda x: x * 1, backend=changing(lambda out, args: args[0]))(y).add_(1)
        main(x.clone())
        """),
    ),
    "an output that is the argument, which numpy then writes to": Written(
        "fragile",
        "shares memory with args[0]",
        _faulty("torch.compile(lambda x: x * 1, backend=changing(lambda out, args: args[0]))(x + 1).numpy()[0] = 7"),
    ),
    "an output that a later call overwrites": Written(
        "fragile",
        "kept",
        _faulty("""
        rooms, calls = [torch.zeros(3, 4), torch.zeros(3, 4)], iter(range(9))
        run = torch.compile(lambda x: x + 1, backend=changing(lambda out, _, r=rooms: r[next(calls) % 2].copy_(out)))
        del rooms
        kept = [run(x * number) for number in range(3)]
        """),
    ),
    "draws that became a constant": Written(
        "fragile",
        "is the same on every call",
        _faulty("""
        run = torch.compile(lambda x: torch.rand_like(x), backend=changing(lambda out, _: torch.full_like(out, 0.5)))
        run(x), run(x)
        """),
    ),
    "a trace of a model that is put in eval mode too late": Written(
        "wrong",
        "torch.jit.trace",
        "traced = torch.jit.trace(net.train(), x, check_trace=False)\nnet.eval()\ntraced(x)",
        needs="torch.jit.trace",
    ),
    "a branch in ONNX": Written(
        "fragile",
        "call 2 of torch.onnx.export",
        _FOLD
        + _SESSION
        + 'torch.onnx.export(Fold(), x.abs(), "f.onnx", input_names=["x"], **LEGACY)\n'
        + 'for sign in (1, -1):\n    session_of("f.onnx").run(None, {"x": sign * x.abs().numpy()})',
        needs="onnxruntime",
    ),
    "a failure that the script catches": Written(
        "fail",
        "torch.fx.symbolic_trace",
        _FOLD + "try:\n    torch.fx.symbolic_trace(Fold())\nexcept Exception:\n    fast(net)(x)",
    ),
    "a compile that the script catches": Written(
        "fail",
        "call 1 of torch.compile",
        _FOLD + "try:\n    fast(Fold(), fullgraph=True)(x)\nexcept Exception:\n    fast(net)(x)",
    ),
    "a setting that a trace baked in, set on the traced module": Written(
        "fragile",
        "call 2 of torch.jit.trace",
        """
        traced = torch.jit.trace(nn.LeakyReLU(0.5), x)
        traced(-x.abs())
        traced.negative_slope = 0.1
        traced(-x.abs())
        """,
        needs="torch.jit.trace",
    ),
    "a backward pass that the script catches": Written(
        "fail",
        "the backward pass after call 1",
        """
        score = torch.compile(lambda x: x.tanh().sum(), backend="aot_eager")(x.requires_grad_())
        try:
            torch.autograd.grad(score, x, create_graph=True)[0].sum().backward()
        except RuntimeError:
            pass
        """,
    ),
    "another kind of error than the script catches": Written(
        "fail",
        "another kind of error",
        """
        total = torch.jit.script(nn.Softmax(1))
        total(x)
        try:
            total(x[0])
        except IndexError:
            pass
        """,
        needs="torch.jit.script",
    ),
    "an ONNX input that the script named, and the exporter dropped": Written(
        "fail",
        "call 1 of torch.onnx.export",
        _SESSION
        + """
class Head(nn.Module):
    def forward(self, x, n):
        return x[: int(n)]
torch.onnx.export(Head(), (x, torch.tensor(2)), "n.onnx", input_names=["x", "n"], **LEGACY)
session_of("n.onnx").run(None, {"x": x.numpy(), "n": torch.tensor(1).numpy()})
""",
        needs="onnxruntime",
    ),
    "an example that the model itself refuses": Written(
        "broken", "does not run on the example", "torch.export.export(net, (torch.ones(3, 9),))"
    ),
    "an error after the calls": Written("broken", "ZeroDivisionError", "fast(net)(x)\n1 / 0"),
    "an ONNX feed that lacks an input": Written(
        "broken",
        "missing from input feed",
        _SESSION + 'torch.onnx.export(net, (x,), "n.onnx", **LEGACY)\nsession_of("n.onnx").run(None, {"y": x.numpy()})',
        needs="onnxruntime",
    ),
    "a missing file": Written("broken", "needs a file", 'torch.load("weights.pt")'),
    "arguments": Written(
        "broken",
        "needs arguments",
        'import argparse\nparser = argparse.ArgumentParser()\nparser.add_argument("data")\nparser.parse_args()',
    ),
}

NOT_KNOWN = {
    "no capture": Written("unverified", "--backend export", "net(x)"),
    "a compile that is never called": Written("unverified", "never called", "fast(net)"),
    "an edited graph": Written(
        "unverified",
        "edits this program's graph",
        """
        module = torch.fx.symbolic_trace(lambda x: torch.add(x, 2))
        next(node for node in module.graph.nodes if node.op == "call_function").target = torch.mul
        module.recompile()
        module(x)
        """,
    ),
    "a transformed graph": Written(
        "unverified", "edited, quantised", "torch.fx.Transformer(torch.fx.symbolic_trace(net)).transform()(x)"
    ),
    "a compiler of the script's own that edits": Written(
        "unverified",
        "of the script's own",
        "torch.compile(net, backend=lambda graph, _: lambda *a: [graph(*a)[0] + 1])(x)",
    ),
    "twins that differ": Written(
        "unverified", "two eager runs", "fast(lambda x: x * 2)(torch.tensor(list(os.urandom(16))).float())"
    ),
    "other draws": Written(
        "unverified",
        "random numbers",
        _faulty(
            "torch.compile(lambda x: torch.rand_like(x), backend=changing(lambda out, _: torch.rand_like(out)))(x)"
        ),
    ),
    "a call in a child process": Written(
        "unverified",
        "process that the script started",
        """
        import multiprocessing
        run = fast(net)
        run(x)
        child = multiprocessing.get_context("fork").Process(target=run, args=(x,))
        child.start()
        child.join()
        """,
    ),
    "a GPU": Written("unavailable", "needs a GPU", "fast(net.cuda())(x.cuda())"),
    "a model from the hub": Written(
        "unavailable", "needs the network", 'import transformers\ntransformers.AutoConfig.from_pretrained("a/b")'
    ),
}
_LEGACY = 'LEGACY = {"dynamo": False} if torch.__version__ >= "2.5" else {}\n'
SCRIPTS = {
    name: script._replace(body=_LEGACY + script.body) if "LEGACY" in script.body else script
    for name, script in {**CORRECT, **FINDINGS, **NOT_KNOWN}.items()
}


def surprise(script, outcome):
    kinds = tuple(caveat.kind for caveat in outcome.caveats)
    if outcome.verdict in script.verdict.split("|") and script.words in outcome.summary and kinds == script.caveats:
        return None
    return f"{outcome.verdict}: {outcome.summary} {outcome.caveats}"
