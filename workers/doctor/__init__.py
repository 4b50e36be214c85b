"""Finds out whether this machine can do a worker's work, by doing a little of it."""

import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial

from canitrace.app.errors import CanitraceError, UnavailableError
from canitrace.app.rules.text import one_line
from canitrace.app.services.workers import Checkup
from canitrace.app.settings import Settings
from canitrace.probe.contract import Device
from canitrace.workers import quick_checks
from canitrace.workers.doctor import cells, cuda, services
from canitrace.workers.doctor.bench import Bench, bench_for
from canitrace.workers.probing.sandbox import find_isolation

# All but those of our own examples.
_CREDENTIALS = re.compile(r"(?<=://)(?!(USER)?:PASSWORD@)[^\s/]*@")


def line(name: str, check: Callable[[], str]) -> Checkup:
    """A check returns what it found, or raises an error that says what to do."""
    try:
        return Checkup(name=name, ok=True, detail=_shown(check()))
    except Exception as error:
        return failed(name, error)


def failed(name: str, error: Exception) -> Checkup:
    detail = str(error) if isinstance(error, CanitraceError) else f"The check failed: {type(error).__name__}: {error}"
    return Checkup(name=name, ok=False, detail=_shown(detail))


def not_checked(name: str, obstacle: str) -> Checkup:
    return Checkup(name=name, ok=False, detail=f"Not checked. First do what the `{obstacle}` line says.")


def _shown(detail: str) -> str:
    return one_line(_CREDENTIALS.sub("", detail), 1500)


_Checks = dict[str, Callable[[Bench], str]]
_FIRST: _Checks = {"environment": cells.environment, "Python.h": cells.headers}
_PASSES: _Checks = {family: partial(cells.known_pass, family=family) for family in cells.FAMILIES}
_OF_A_GPU: _Checks = {
    "driver": cuda.driver,
    "kernels": cuda.kernels,
    "bf16 matmul": partial(cuda.matmul, dtype="bfloat16"),
    "fp16 matmul": partial(cuda.matmul, dtype="float16"),
    "TF32": cuda.tf32,
    "Triton": cuda.triton,
    "toolkit": cuda.toolkit,
}
# Every later cell would fail for the same reason.
_FOUNDATIONS = ("environment", "driver", "kernels")


def examine(settings: Settings, spec: str, device: Device) -> Iterator[Checkup]:
    """Gives each line as soon as it is known. The names are the same whatever is found."""
    yield line("database", partial(services.database, settings))
    yield line("broker", partial(services.broker, settings))
    yield line("graph drawing", services.drawing)
    yield quick_checks.disk(settings)
    yield (compiler := quick_checks.compiler())
    isolation, obstacle = None, None
    try:
        isolation = find_isolation(settings)
        yield quick_checks.sandbox(settings, isolation)
    except UnavailableError as error:
        yield quick_checks.no_sandbox(str(error))
        obstacle = "sandbox"
    if device is Device.CUDA:
        yield (gpu := quick_checks.gpu())
        obstacle = obstacle if gpu.ok else gpu.name
    checks = _FIRST | (_OF_A_GPU if device is Device.CUDA else {}) | _PASSES | {"silent fault": cells.silent_fault}
    with ExitStack() as cleanup:
        if isolation and not obstacle:
            try:
                bench = cleanup.enter_context(bench_for(settings, isolation, spec, device))
            except Exception as error:
                yield failed(obstacle := "environment", error)
                del checks[obstacle]
        for name, check in checks.items():
            if obstacle or (name == "Python.h" and not compiler.ok):
                yield not_checked(name, obstacle or compiler.name)
                continue
            yield (checked := line(name, partial(check, bench)))
            if name in _FOUNDATIONS and not checked.ok:
                obstacle = name
