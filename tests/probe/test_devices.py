"""Moving a model, and errors that are the device's. Tests that need a GPU say so when they skip."""

import pytest
import torch

from canitrace.probe import devices
from canitrace.probe.models.subject import Call
from canitrace.probe.models.tensors import Converter
from tests.support.processes import EXAMPLES
from tests.support.scripts import assert_verdict, check, script
from tests.support.written_scripts import written

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU and a torch built for it")
NO_KERNELS = "RuntimeError('CUDA error: no kernel image is available for execution on the device')"
OLD_DRIVER = "RuntimeError('The NVIDIA driver on your system is too old (found version 12080).')"
FULL = "torch.cuda.OutOfMemoryError('CUDA out of memory. Tried to allocate 2.00 GiB')"
# Its asserts hold only if the move, or the cast that shares its code, has kept everything.
ALL_KINDS = script(
    """
    SHIFT = torch.rand(4)
    class Tied(nn.Module):
        def __init__(self):
            super().__init__()
            self.first, self.second = nn.Linear(4, 4), nn.Linear(4, 4)
            self.second.weight = self.first.weight
            self.register_buffer("table", torch.rand(2, 4))
            self.row, self.plain = self.table[0], [torch.rand(4)]
        def forward(self, x, tail):
            x.mul_(2)
            if not isinstance(x, torch.fx.Proxy):
                held = [x, tail, x.extra, SHIFT, self.first.weight, self.table, self.row, self.plain[0]]
                assert all(CHANGED for tensor in held)
                assert self.second.weight is self.first.weight
                assert self.row.data_ptr() == self.table.data_ptr()
                assert torch.equal(x[2:], tail)
            return self.second(self.first(x)) + SHIFT + self.row + self.plain[0]
    model = Tied()
    def marked():
        x = torch.rand(4)
        x.extra = torch.rand(1)
        return x, x[2:]
    """,
    "*marked()",
)


def test_a_cast_reaches_every_tensor_and_keeps_attributes_and_aliasing(bench):
    assert_verdict(bench.run(ALL_KINDS.replace("CHANGED", "tensor.dtype == torch.bfloat16"), "fx", "bf16"), "pass")


def test_converting_a_call_keeps_its_containers_and_subclasses():
    class Keywords(dict):
        pass

    class Marked(torch.Tensor):
        pass

    x = torch.rand(3).as_subclass(Marked)
    call = Converter(torch.Tensor.double).call(Call(([x], 2), Keywords(again=x)))
    assert (type(call.kwargs), type(call.args[0][0]), call.args[0][0].dtype) == (Keywords, Marked, torch.float64)
    assert call.kwargs["again"] is call.args[0][0]


def test_tf32_is_turned_off_again_after_a_script_turned_it_on():
    torch.set_float32_matmul_precision("high")
    torch.backends.cudnn.allow_tf32 = True
    devices.turn_tf32_off()
    assert (torch.backends.cuda.matmul.allow_tf32, torch.backends.cudnn.allow_tf32) == (False, False)


def test_a_model_that_asks_for_a_card_in_a_cpu_cell_is_not_the_machines_fault(bench):
    assert_verdict(bench.run("raise RuntimeError('No CUDA GPUs are available')", "fx"), "broken")


def test_cudnns_own_tf32_switch_is_turned_off_too():
    cudnn = torch.backends.cudnn
    cudnn.fp32_precision = "tf32"
    devices.turn_tf32_off()
    assert "tf32" not in (cudnn.conv.fp32_precision, cudnn.rnn.fp32_precision)


@pytest.mark.parametrize("when", ["True", "isinstance(x, torch.fx.Proxy)"])
@pytest.mark.parametrize(
    ("error", "verdict", "words"),
    [(NO_KERNELS, "unavailable", "this GPU"), (OLD_DRIVER, "unavailable", "update it"), (FULL, "oom", "2.00")],
)
def test_the_devices_errors_blame_neither_the_model_nor_the_backend(bench, when, error, verdict, words):
    outcome = bench.run(script(f"def model(x):\n    if {when}: raise {error}\n    return x * 2"), "fx")
    assert_verdict(outcome, verdict, words)
    assert outcome.fault == "machine"


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a torch that has no GPU")
def test_cuda_without_a_gpu_is_unavailable(bench):
    assert_verdict(
        bench.run(script("model = nn.ReLU()"), "fx", device="cuda"), "unavailable", f"torch {torch.__version__}"
    )


@needs_gpu
def test_a_move_to_the_gpu_reaches_every_tensor_and_keeps_attributes_and_aliasing(bench):
    outcome = bench.run(ALL_KINDS.replace("CHANGED", "tensor.is_cuda"), "fx", device="cuda")
    assert_verdict(outcome, "pass")
    assert outcome.peak_device_bytes > 0


@needs_gpu
@pytest.mark.parametrize("backend", ["dynamo", "inductor", "export", "jit_trace"])
@pytest.mark.parametrize(
    "example", sorted({*EXAMPLES.glob("*.py")} - {*EXAMPLES.glob("report_*")}), ids=lambda path: path.stem
)
def test_an_example_has_the_same_verdict_on_the_gpu(bench, example, backend):
    assert_verdict(bench.run(example, backend, device="cuda"), bench.run(example, backend).verdict)


@needs_gpu
@pytest.mark.parametrize(
    ("body", "verdict", "words"),
    [
        ("torch.compile(net.cuda().train())(x.cuda()).square().sum().backward()", "pass", "1 backward pass"),
        ("fast(net)(x)", "unverified", "says nothing of the GPU"),
    ],
)
def test_a_script_as_written_passes_only_for_what_it_runs_on_the_gpu(bench, body, verdict, words):
    source, files = written(body)
    assert_verdict(bench.run(source, "as_written", files=files, device="cuda"), verdict, words)


@needs_gpu
def test_tf32_is_off_on_the_gpu(bench):
    body = """
        torch.set_float32_matmul_precision("high")
        def model(x):
            assert not torch.backends.cuda.matmul.allow_tf32
            return x @ x
    """
    assert_verdict(bench.run(script(body), "export", device="cuda"), "pass")


@needs_gpu
def test_running_out_of_gpu_memory_is_oom(bench):
    source = script("def model(x): return x.new_empty(1 << 40)[:1].zero_() if x.is_cuda else x")
    assert_verdict(bench.run(source, "export", device="cuda"), "oom")


@needs_gpu
def test_a_device_side_assert_harms_neither_its_own_cell_nor_the_next(bench):
    source = script(
        "def model(x, ids): return x[ids]", "torch.rand(4), torch.tensor([1])", "torch.rand(4), torch.tensor([9])"
    )
    outcome = bench.run(source, "export", device="cuda")
    assert_verdict(outcome, "pass")
    assert check(outcome, "other input 1").status == "noted"
    assert_verdict(bench.run(source, "dynamo", device="cuda"), "pass")
