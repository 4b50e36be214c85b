"""The worker's side of the cache, with the real compiler and sandbox. The test stands where a cell would."""

import ctypes
import dataclasses
import io
import os
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress

import psutil
import pytest

from canitrace.app.settings import Settings
from canitrace.probe import kernels as client
from canitrace.probe.contract.kernels import AT_ONCE, BUILD, RECALL, REMEMBER
from canitrace.workers import machine
from canitrace.workers.kernels.cache import KernelCache
from canitrace.workers.kernels.serving import serving
from canitrace.workers.kernels.turns import Turns
from canitrace.workers.probing.launching import variables_of
from canitrace.workers.probing.scratch import Scratch
from tests.support.cells import CellBench
from tests.support.processes import wait_for

SOURCE = '#include <installed.h>\nextern "C" int answer() { return ANSWER; }\n'
SLOW = "constexpr long f(int n) { long s = 0; for (int i = 0; i < 200000; i++) s += i % n; return s; }\n" + "".join(
    f"static_assert(f({n}));\n" for n in range(2, 2000)
)


class Cells:
    def __init__(self, spec, folder):
        self.folder, self.installed = folder, folder / "installed"
        self.installed.mkdir()
        self.install(41)
        interpreter = dataclasses.replace(spec.interpreter, read_paths=(self.installed,))
        self.spec = dataclasses.replace(spec, interpreter=interpreter)
        self.cache = KernelCache.of(Settings(home=folder / "home"))
        self.scratch = Scratch(spec.scratch_parent)

    def install(self, answer):
        (self.installed / "installed.h").write_text(f"#define ANSWER {answer}\n")

    @contextmanager
    def one(self, tenant="token-1", **options):
        with serving(self.cache, dataclasses.replace(self.spec, tenant=tenant), self.scratch.path, **options) as busy:
            yield busy

    def ask(self, source=SOURCE, header=None, header_flags=(), kind="-shared"):
        view = self.spec.view_of(self.scratch.path)
        common = [str(machine.compiler().path), "-fPIC", f"-I{self.installed}"]

        def step(*arguments):
            return {"arguments": [*common, *arguments], "variables": variables_of(self.spec, view)}

        kernel, prefix = f"{view}/cache/kernel.cpp", f"{view}/tmp/prefix.h"
        return client.ask(
            ask=BUILD,
            step=step(kernel, kind, "-o", f"{kernel}.so", *(["-include", prefix] if header else [])),
            header=header and step("-x", "c++-header", prefix, *header_flags, "-o", f"{prefix}.gch"),
            files={kernel: source, prefix: header or ""},
        )

    def answer(self, tenant="token-1", **request):
        with self.one(tenant):
            built = self.ask(**request)
        path = self.folder / f"{os.urandom(4).hex()}.so"
        path.write_bytes(built)
        return ctypes.CDLL(path).answer()

    def kept(self):
        return {path: path.stat().st_mtime_ns for path in self.cache.root.glob("*/*/*")}


@pytest.fixture
def cells(request, tmp_path, monkeypatch):
    with CellBench(sandbox=getattr(request, "param", "require")) as bench:
        cells = Cells(bench.spec, tmp_path)
        monkeypatch.setattr(client, "_scratch", cells.scratch.path)
        yield cells
        cells.scratch.remove()


both_ways = pytest.mark.parametrize("cells", ["require", "off"], indirect=True)


@both_ways
def test_a_kernel_is_built_once_and_again_when_an_installed_header_changes(cells):
    assert cells.answer() == 41
    first = cells.kept()
    assert cells.answer() == 41 and cells.kept() == first and len(first) == 1
    cells.install(42)
    assert cells.answer() == 42


def test_it_has_the_bytes_that_the_compiler_gives_by_itself(cells, tmp_path):
    (tmp_path / "kernel.cpp").write_text(SOURCE)
    command = [machine.compiler().path, "-fPIC", f"-I{cells.installed}", "kernel.cpp", "-shared", "-o", "own.so"]
    subprocess.run(command, cwd=tmp_path, check=True)
    with cells.one():
        assert cells.ask() == cells.ask() == (tmp_path / "own.so").read_bytes()


def test_another_processor_or_compiler_gets_no_kernel_of_this_one(cells, monkeypatch):
    cells.answer()
    monkeypatch.setattr(machine, "instruction_sets", lambda: "sse2")
    cells.answer()
    wrapper, real = cells.installed / "bin/g++", machine.compiler()
    wrapper.parent.mkdir()
    wrapper.write_text(f'#!/bin/sh\nexec {real.path} "$@"\n')
    wrapper.chmod(0o755)
    monkeypatch.setattr(machine, "compiler", lambda: dataclasses.replace(real, path=wrapper))
    cells.answer()
    assert len(cells.kept()) == 3


@both_ways
def test_a_precompiled_header_is_shared_and_is_part_of_a_kernels_key(cells):
    header, source = "constexpr int mark = 1;\n", 'extern "C" int answer() { return mark; }\n'
    assert cells.answer(source=source, header=header) == 1
    assert cells.answer(source=source.replace("mark", "mark + 1"), header=header) == 2
    assert len(cells.kept()) == 3
    assert cells.answer(source=source, header=header.replace("1", "5")) == 5
    assert cells.answer(source=source, header=header, header_flags=["-O2"]) == 1
    assert len(cells.kept()) == 7


def test_an_objects_header_is_precompiled_only_when_it_is_wanted_again(cells):
    def precompiled(source):
        with cells.one():
            assert cells.ask(source, header="constexpr int mark = 1;\n", kind="-c")
        return sum(not path.read_bytes().startswith(b"\x7fELF") for path in cells.kept() if path.stat().st_size)

    assert [precompiled(f"int answer = mark + {number};") for number in range(3)] == [0, 1, 1]


def test_one_tokens_cells_never_get_what_was_built_for_anothers(cells):
    cells.answer("token-1")
    [first] = cells.kept()
    used = first.parent.stat().st_mtime_ns
    cells.answer("token-2")
    assert sorted(path.parents[1].name for path in cells.kept()) == ["token-1", "token-2"]
    assert first.parent.stat().st_mtime_ns == used


def test_a_failure_is_not_kept(cells):
    with cells.one():
        assert cells.ask("int broken(") is None
        assert not cells.kept()
        assert cells.ask()


def test_a_damaged_entry_is_built_again(cells):
    cells.answer()
    [path] = cells.kept()
    whole = path.read_bytes()
    path.write_bytes(whole[:100])
    assert cells.answer() == 41 and path.read_bytes() == whole


@both_ways
def test_the_end_of_a_cell_ends_its_compiler_and_leaves_no_entry(cells):
    with ThreadPoolExecutor() as pool:
        with cells.one() as busy:
            asked, deadline = pool.submit(cells.ask, SLOW), time.monotonic() + 60
            while len(compilers := busy()) < 2 and time.monotonic() < deadline:
                time.sleep(0.01)
        assert len(compilers) >= 2 and asked.result() is None
    assert not list(cells.cache.root.glob("*/*")) and not busy()
    assert not any(thread.name.startswith("kernels") for thread in threading.enumerate())


def compilers_at_work():
    return {child.pid for child in psutil.Process().children(recursive=True) if is_compiling(child)}


def is_compiling(process):
    with suppress(psutil.Error):
        return process.name() == "cc1plus" and process.status() != psutil.STATUS_ZOMBIE


@pytest.mark.parametrize(("idle_slots", "sources", "expected"), [(0, 3, 1), (1, 3, 2), (9, 6, AT_ONCE), (9, 1, 1)])
def test_a_cell_borrows_idle_slots_and_no_kernel_is_built_twice_at_once(cells, idle_slots, sources, expected):
    cells.cache = dataclasses.replace(cells.cache, turns=Turns(lambda: idle_slots))
    with ThreadPoolExecutor(6) as pool:
        with cells.one():
            asked = [pool.submit(cells.ask, f"{SLOW}int mark{number % sources};") for number in range(6)]
            wait_for(lambda: len(compilers_at_work()) >= expected)
            time.sleep(0.5)
            assert len(compilers_at_work()) == expected
        assert [each.result() for each in asked] == [None] * 6
    wait_for(lambda: not compilers_at_work())
    assert not cells.kept()


def test_those_who_waited_for_a_kernel_get_it(cells):
    cells.cache = dataclasses.replace(cells.cache, turns=Turns(lambda: 3))
    with cells.one(), ThreadPoolExecutor(8) as pool:
        built = list(pool.map(lambda number: cells.ask(f"int mark{number % 2};", header="int both;"), range(8)))
    assert built == built[:2] * 4 and b"mark0" in built[0] and b"mark1" in built[1]
    assert len(cells.kept()) == 3


def test_another_cell_keeps_its_own_slot_and_takes_over_a_build_that_was_given_up():
    turns, first, second = Turns(), threading.Event(), threading.Event()

    def build(tenant, key, cell):
        with turns.taken(tenant, key, cell):
            return "built"

    with ThreadPoolExecutor() as pool:
        with turns.taken("token-1", "a", first):
            assert build("token-1", "b", second) == build("token-2", "a", second) == "built"
            waiting = pool.submit(build, "token-1", "a", second)
            assert not wait([waiting], timeout=0.3).done
        assert waiting.result() == "built"


def test_a_worker_that_is_killed_as_it_writes_leaves_nothing_that_is_found(tmp_path):
    dies = f"""
import io, os, shutil
from canitrace.app.settings import Settings
from canitrace.workers.kernels.cache import KernelCache
shutil.copyfileobj = lambda source, file: (file.write(source.read(2)), file.flush(), os._exit(9))
KernelCache.of(Settings(home={str(tmp_path)!r})).keep("local", "key", io.BytesIO(b"whole"))
"""
    assert subprocess.run([sys.executable, "-c", dies]).returncode == 9
    cache = KernelCache.of(Settings(home=tmp_path))
    assert cache.find("local", "key") is None and list(cache.root.glob("*/*"))
    cache.trim(0)
    assert not list(cache.root.glob("*/*"))


def test_what_was_used_longest_ago_is_evicted(tmp_path):
    cache = KernelCache.of(Settings(home=tmp_path, disk_budget_gb=0.05))
    for age, key in enumerate("cba"):
        os.utime(cache.keep("local", key, io.BytesIO(bytes(10**6))).parent, (100 - age, 100 - age))
    cache.find("local", "a")
    cache.trim()
    assert [key for key in "abc" if cache.find("local", key)] == ["a", "c"]


def test_only_a_batch_process_may_say_which_instruction_sets_work(cells):
    folders = [str(cells.installed)] * 2
    with cells.one(before_any_script=True):
        client.ask(ask=REMEMBER, folders=folders, answers="true")
    with cells.one():
        assert client.ask(ask=REMEMBER, folders=folders, answers="forged") is None
    with cells.one(before_any_script=True):
        assert client.ask(ask=RECALL, folders=folders) == b"true"
    cells.install(420)
    with cells.one(before_any_script=True):
        assert client.ask(ask=RECALL, folders=folders) is None


def test_nonsense_gets_no_answer_and_ends_nothing(cells):
    with cells.one():
        assert client.ask(ask=BUILD, step={"arguments": [], "variables": {}}) is None
        assert client.ask(ask=["build"]) is None
        assert cells.ask("//" * 5_000_000) is None
        assert cells.ask()


def test_nothing_is_kept_for_a_gpu_or_with_no_room(cells):
    with serving(cells.cache, dataclasses.replace(cells.spec, gpu=machine.Gpu("", "", "")), cells.scratch.path):
        assert not client.is_served()
    cells.cache = dataclasses.replace(cells.cache, budget_bytes=1e9)
    with cells.one():
        assert not client.is_served()
