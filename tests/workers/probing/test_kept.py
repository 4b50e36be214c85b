"""Keepers and their sockets. Their probes import no torch here: tests/cli/test_kept_warm.py has warm ones."""

import dataclasses
import os
import shutil
import sys
from contextlib import closing
from pathlib import Path

import psutil
import pytest

from canitrace.app.settings import Settings
from canitrace.workers.interpreter import Interpreter
from canitrace.workers.probing import kept, launching
from canitrace.workers.probing.kept import KeepingPool, KeptProbe
from canitrace.workers.probing.launching import ProbeSpec, command_for
from canitrace.workers.probing.sandbox import find_isolation
from tests.support.processes import keepers_of, still_running, wait_for


@pytest.fixture
def home(tmp_path, monkeypatch):
    for module in (kept, launching):
        monkeypatch.setattr(module, "command_for", lambda *given, **_: command_for(*given[:3], warm=False))
    # Longer than the address of a socket may be.
    home = tmp_path / ("home" * 30)
    yield home
    for keeper in keepers_of(home):
        keeper.kill()


@pytest.fixture(params=["require", "off"])
def spec(request, home, tmp_path):
    home.mkdir()
    (tmp_path / "extras").mkdir()
    prefixes = (Path(sys.prefix), Path(sys.base_prefix))
    interpreter = Interpreter(Path(sys.executable), "first", prefixes, tmp_path / "extras")
    sandbox = find_isolation(Settings(home=home, sandbox=request.param)).sandbox
    return ProbeSpec(interpreter, sandbox, home / "scratch", "local", home / "hub", 1 << 20)


def pool_of(spec, **settings):
    pool = KeepingPool(max_idle=8)
    pool.follow(Settings(home=spec.scratch_parent.parent, **{"keep_warm_seconds": 600, **settings}))
    return pool


def command(spec, **settings):
    """Does with a probe what a command does. Gives its processes, after its keeper if it has one."""
    pool = pool_of(spec, **settings)
    probe = pool.take(spec)
    probe.wait_until_ready(lambda: False)
    top = psutil.Process(probe._process.pid)
    family = [top.parent()] * isinstance(probe, KeptProbe) + [top, *top.children(recursive=True)]
    pool.put_back(probe)
    pool.close()
    return family


def ends(family):
    return wait_for(lambda: not still_running(family), 30, "the probe's end")


def test_it_ends_by_itself_and_leaves_nothing(spec, home):
    assert ends(command(spec, keep_warm_seconds=0.1))
    assert [*(home / "warm").iterdir(), *(home / "scratch").iterdir()] == []


@pytest.mark.parametrize("what", ["home", "extras"])
def test_it_ends_when_what_it_needs_is_deleted(spec, home, what):
    family = command(spec)
    assert still_running(family) == family
    # The keeper may notice halfway, and remove its own folder first.
    shutil.rmtree(home if what == "home" else spec.interpreter.overlay, ignore_errors=True)
    assert ends(family)


@pytest.mark.parametrize("which", [0, -1], ids=["keeper", "probe"])
@pytest.mark.parametrize("mishap", ["kill", "suspend"])
def test_a_dead_or_frozen_one_is_replaced(spec, home, monkeypatch, which, mishap):
    family = command(spec)
    getattr(family[which], mishap)()
    with monkeypatch.context() as patch:
        patch.setattr(kept, "_ANSWER_SECONDS", 0.2)
        assert kept._waiting_probe(spec, kept._key_of(spec)) is None
    assert ends(family)
    new = command(spec)
    assert keepers_of(home) == new[:1]
    assert len(list((home / "warm").iterdir())) == len(list((home / "scratch").iterdir())) == 1


def test_a_probe_of_this_process_is_asked_at_each_new_job_whether_it_is_current(spec, home):
    pool = pool_of(spec)
    probe = pool.take(spec)
    probe.wait_until_ready(lambda: False)
    pool.put_back(probe)
    assert pool.take(spec) is probe
    pool.put_back(probe)
    pool.follow(Settings(home=home, keep_warm_seconds=600))
    # One that has imported nothing says that it is not.
    with closing(pool.take(spec)) as other:
        assert (other is probe, probe.alive) == (False, False)


def test_only_the_newest_are_kept(spec, home, monkeypatch):
    monkeypatch.setattr(kept, "_most_kept", lambda: 2)
    oldest, *others = (command(dataclasses.replace(spec, tenant=name)) for name in "abc")
    assert ends(oldest)
    assert set(keepers_of(home)) == {family[0] for family in others}


def test_a_large_one_is_not_kept(spec, monkeypatch):
    monkeypatch.setattr(kept, "_MEMORY_FOR_ONE", 1 << 20)
    assert ends(command(spec))


def test_turning_it_off_keeps_none_and_ends_those_that_wait(spec, home):
    waiting = command(spec)
    assert ends(command(spec, cold=True))
    assert still_running(waiting) == waiting
    assert ends(command(spec, keep_warm_seconds=0) + waiting)
    assert list((home / "warm").iterdir()) == []


def test_a_folder_that_others_can_enter_is_not_used(spec, home):
    (home / "warm").mkdir()
    (home / "warm").chmod(0o755)
    assert ends(command(spec))
    assert list((home / "warm").iterdir()) == []


def test_whatever_reaches_a_probe_is_in_its_name(spec, monkeypatch):
    keys = [kept._key_of(spec)]
    monkeypatch.setenv("SOMETHING_ELSE", "1")
    assert kept._key_of(spec) == keys[0]

    keys.append(
        kept._key_of(dataclasses.replace(spec, interpreter=dataclasses.replace(spec.interpreter, identity="2")))
    )
    monkeypatch.setenv("OPENBLAS_CORETYPE", "another")
    keys.append(kept._key_of(spec))
    monkeypatch.setattr(kept.machine, "probe_digest", lambda: "another canitrace")
    keys.append(kept._key_of(spec))
    usual = os.umask(0o777)
    try:
        keys.append(kept._key_of(spec))
    finally:
        os.umask(usual)
    if spec.sandbox:
        spec.interpreter.overlay.rename(spec.interpreter.overlay.with_name("aside"))
        spec.interpreter.overlay.mkdir()
        keys.append(kept._key_of(spec))
    assert len(set(keys)) == len(keys)
