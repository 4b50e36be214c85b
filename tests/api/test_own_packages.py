"""`canitrace.check` on the modules of a package that is not installed."""

import importlib
import sqlite3
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import cloudpickle
import pytest
import torch

import canitrace
from canitrace.api import pickling
from tests.support.projects import LARGE, write

NET = """\
import functools, importlib, os, torch
import shop.loose.parts
from . import math

class Cached(torch.nn.Module):
    @functools.cached_property
    def gain(self):
        return 2

    def forward(self, x):
        return x * self.gain

def sibling(x):
    from .math import double
    import shop.loose.parts
    return shop.loose.parts.double(double(x))

def optional(x):
    try:
        from . import fast
    except ImportError:
        return x + 1
    return fast.gate(x)

def absent(x):
    try:
        from .nowhere import gate
    except ImportError:
        return x + 1

namespaced = lambda x: shop.loose.parts.double(x)
by_name = lambda x: importlib.import_module("shop.math").double(x)
variable = lambda x: x + len(os.environ["NOT_IN_THE_PROBE"])
reads = lambda x: x * len(open("data/table.txt").read())
faulty = lambda x: math.double(x) @ torch.ones(7)
"""
DOUBLE = "def double(x):\n    return x * 2\n"
x = torch.ones(2)


@pytest.fixture
def net(home, tmp_path, monkeypatch):
    files = {"__init__.py": "", "net.py": NET, "math.py": DOUBLE, "loose/parts.py": DOUBLE}
    write(tmp_path / "src" / "shop", {**files, "fast.py": "def gate(x):\n    return x if x.sum() > 0 else -x\n"})
    monkeypatch.syspath_prepend(tmp_path / "src")
    monkeypatch.chdir(tmp_path)
    yield importlib.import_module("shop.net")
    for name in [name for name in sys.modules if name.partition(".")[0] == "shop"]:
        del sys.modules[name]


def result_of(model, **options):
    return canitrace.check(model, (x,), backends="fx", **options).results[0]


@pytest.mark.parametrize(
    ("name", "verdict"),
    [
        *[(name, "pass") for name in ("sibling", "namespaced", "absent")],
        *[(name, "unavailable") for name in ("by_name", "variable", "reads")],
        ("faulty", "broken"),
    ],
)
def test_a_function_is_broken_only_by_a_fault_of_its_own(net, name, verdict):
    result = result_of(getattr(net, name))
    assert result.verdict == verdict, result.summary


def test_an_import_that_may_fail_does_not_take_the_model_another_way(net):
    result = result_of(net.optional)
    assert (result.verdict, "imports shop.fast" in result.summary) == ("unavailable", True)
    assert "shop.fast" not in sys.modules
    net.optional(x)
    assert result_of(net.optional).error.file == "shop/fast.py"


def test_an_included_file_keeps_its_path_and_a_large_one_is_not_stored(net, home, tmp_path):
    write(tmp_path, {"data/table.txt": LARGE})
    canitrace.assert_captures(net.reads, (x,), backends="fx", includes="data/table.txt")
    with closing(sqlite3.connect(home / "canitrace.db")) as database:
        (stored,) = database.execute("SELECT files FROM revisions ORDER BY id DESC").fetchone()
    assert ("live_model.pt" in stored, "table.txt" in stored) == (True, False)


def test_threads_save_a_class_with_a_cached_property_at_once(net, tmp_path):
    def save(number):
        return pickling.save({"model": net.Cached()}, tmp_path / f"{number}.pt").modules

    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(save, range(8))) == [{"shop.net": "shop/net.py"}] * 8
    assert not cloudpickle.list_registry_pickle_by_value()
    assert result_of(net.Cached()).verdict == "pass"
