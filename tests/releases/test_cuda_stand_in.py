"""What can be seen of a real CUDA build of torch with a stand-in for the driver. No kernel runs."""

import os
import runpy
import subprocess

import pytest
from packaging.version import Version
from uv import find_uv_bin

from canitrace.app.rules.cuda_builds import header_wheels
from canitrace.app.services.environments.index_settings import uv_environment
from tests.support.cells import CellBench
from tests.support.nvidia import stand_in_driver
from tests.support.scripts import assert_verdict, script

PLAIN = script("model = nn.ReLU()")
# Builds and loads a library as AOTInductor does, from the headers that its wrapper includes.
BUILDS_FOR_CUDA = script(
    """
    import ctypes, pathlib, shlex, subprocess
    from _canitrace_probe.backends import strategy_of
    from _canitrace_probe.contract import Device
    strategy_of("aot_inductor").require(Device.CUDA)
    folder = pathlib.Path(torch.__file__).parent / "include"
    headers = ["torch/csrc/inductor/aoti_include/cuda.h"]
    if not (folder / headers[0]).exists():
        headers = ["torch/csrc/inductor/aoti_runtime/model_container.h", "c10/cuda/CUDAGuard.h", "cuda_bf16.h"]
    source = pathlib.Path("wrapper.cpp").absolute()
    source.write_text(
        "".join(f"#include <{name}>\\n" for name in headers)
        + 'extern "C" int ask() { int v; cuDriverGetVersion(&v); return v + !cudaGetErrorString(cudaSuccess); }'
    )
    if not source.with_suffix(".so").exists():
        try:
            from torch._inductor.cpp_builder import CppBuilder, CppTorchDeviceOptions
        except ImportError:
            from torch._inductor.codecache import cpp_compile_command
            command = cpp_compile_command(str(source), str(source.with_suffix(".so")), cuda=True, aot_mode=True)
        else:
            options = CppTorchDeviceOptions(device_type="cuda", aot_mode=True)
            command = CppBuilder("wrapper", [str(source)], options, str(source.parent)).get_command_line()
        built = subprocess.run(shlex.split(command), capture_output=True, text=True)
        assert built.returncode == 0, built.stderr[-1500:]
    assert ctypes.CDLL(str(source.with_suffix(".so"))).ask() == 13000
    model = nn.ReLU()
    """
)
# torch's own start of CUDA needs far more of the driver than the stand-in has.
SHALLOW_START = """
import ctypes, types, torch
def start():
    assert ctypes.CDLL("libcuda.so.1").cuInit(0) == 0, "forked after CUDA had started"
def properties(device=None):
    start()
    return types.SimpleNamespace(major=9, minor=0)
torch.cuda.get_device_properties = properties
torch.cuda.current_device = torch.cuda.reset_peak_memory_stats = lambda: 0
ones = torch.ones
torch.ones = lambda *sizes, device=None, **more: ones(*sizes, **more)
"""


@pytest.fixture
def python(release_bench):
    return release_bench.python


@pytest.fixture
def overlay(tmp_path):
    (tmp_path / "overlay").mkdir()
    (tmp_path / "overlay/sitecustomize.py").write_text(SHALLOW_START)
    return tmp_path / "overlay"


@pytest.fixture
def cuda(python):
    """The CUDA that this release was built for."""
    version = next(python.parents[1].glob("lib/*/site-packages/torch/version.py"))
    found = runpy.run_path(str(version))["cuda"]
    if found is None:
        pytest.skip("needs a CUDA build of torch")
    return Version(found)


def test_an_old_driver_is_the_machines_fault_at_the_first_attempt(python, cuda, tmp_path, monkeypatch):
    stand_in_driver(tmp_path, monkeypatch, cuda="11.4")
    with CellBench(python) as bench:
        for backend in ("fx", "inductor"):
            outcome = bench.run(PLAIN, backend, device="cuda")
            assert_verdict(outcome, "unavailable", "driver is too old")
            assert outcome.fault == "machine"


def test_aot_inductor_builds_with_nvidias_header_wheels_and_names_them_if_they_lack(
    python, cuda, release, overlay, tmp_path, monkeypatch
):
    if Version(release) < Version("2.3"):
        pytest.skip("this release has no aot_inductor")
    stand_in_driver(tmp_path / "driver", monkeypatch, cuda="13.0")
    (tmp_path / "other/include").mkdir(parents=True)
    for name in ("cuda.h", "cuda_runtime.h", "cuda_bf16.h", "cuda_fp16.h"):
        (tmp_path / "other/include" / name).write_text("#define CUDART_VERSION 10020\n")
    monkeypatch.setenv("CUDA_HOME", str(tmp_path / "other"))
    with CellBench(python, overlay=overlay) as bench:
        outcome = bench.run(PLAIN, "aot_inductor", device="cuda")
        assert_verdict(outcome, "unavailable", f"needs a CUDA {cuda.major} toolkit")
        assert outcome.fault == "machine"
        wheels = header_wheels(cuda)
        assert all(wheel in outcome.summary for wheel in wheels)
        install = [find_uv_bin(), "pip", "install", "-q", "--no-deps", f"--python={python}", *wheels]
        subprocess.run([*install, f"--target={overlay}"], env=uv_environment(os.environ), check=True)
        assert_verdict(bench.run(BUILDS_FOR_CUDA, "fx"), "pass")


def test_warming_up_inductor_leaves_cuda_to_the_cell(python, cuda, overlay, tmp_path, monkeypatch):
    stand_in_driver(tmp_path / "driver", monkeypatch)
    with CellBench(python, overlay=overlay) as bench:
        outcome = bench.run("import sitecustomize\nsitecustomize.start()\nraise LookupError('started')", "inductor")
    assert_verdict(outcome, "broken", "LookupError: started")


def test_sigfpe_on_an_h20_names_the_cublas_that_causes_it(python, cuda, overlay, tmp_path, monkeypatch):
    stand_in_driver(tmp_path / "driver", monkeypatch, cuda="13.0")
    with CellBench(python, overlay=overlay) as bench:
        outcome = bench.run("import signal\nsignal.raise_signal(signal.SIGFPE)", "fx", device="cuda")
    if cuda == Version("12.1"):
        assert_verdict(outcome, "unavailable", "cuBLAS 12.1.3 dies with SIGFPE")
    else:
        assert_verdict(outcome, "broken", "SIGFPE")


def test_no_switch_keeps_tf32_on(release_bench):
    body = """
        from _canitrace_probe.devices import turn_tf32_off
        backends = torch.backends
        holders = []
        if hasattr(backends, "fp32_precision"):
            holders = [backends, backends.cuda.matmul, backends.cudnn, backends.cudnn.conv, backends.cudnn.rnn]
        for holder in holders:
            holder.fp32_precision = "tf32"
            turn_tf32_off()
            assert "tf32" not in [each.fp32_precision for each in holders], holder
        backends.cuda.matmul.allow_tf32 = backends.cudnn.allow_tf32 = True
        turn_tf32_off()
        assert not backends.cuda.matmul.allow_tf32 and not backends.cudnn.allow_tf32
        model = nn.ReLU()
    """
    assert_verdict(release_bench.run(script(body), "fx"), "pass")
