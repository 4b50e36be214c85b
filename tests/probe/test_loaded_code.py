import importlib
import sys
import time

import pytest

from canitrace.probe.processes.loaded_code import LoadedCode


@pytest.fixture
def folder(tmp_path, monkeypatch):
    (tmp_path / "a_loaded_library.py").write_text("WORD = 'old'\n")
    (tmp_path / "net.py").write_text("")
    monkeypatch.setattr(sys, "path", [str(tmp_path)])
    monkeypatch.delenv("TMPDIR", raising=False)
    importlib.import_module("a_loaded_library")
    yield tmp_path
    del sys.modules["a_loaded_library"]


@pytest.mark.parametrize("name", ["a_loaded_library.py", "newly_installed.py", "hook.pth"])
def test_an_edit_or_a_new_module_is_seen(folder, name):
    loaded = LoadedCode(time.time_ns())
    assert loaded.is_current()
    (folder / name).write_text("WORD = 'newer'\n")
    assert not loaded.is_current()


def test_saving_a_file_that_is_not_loaded_is_no_change(folder):
    loaded = LoadedCode(time.time_ns())
    (folder / "net.py").rename(folder / "net.py~")
    (folder / "net.py").write_text("edited = True\n")
    assert loaded.is_current()


def test_an_edit_during_the_imports_counts(folder):
    assert not LoadedCode((folder / "a_loaded_library.py").stat().st_ctime_ns).is_current()
