import io

import pytest

from canitrace.app.errors import UnavailableError
from canitrace.workers.environments.folders import disk_usage
from canitrace.workers.kernels.cache import KernelCache

MB = 10**6


@pytest.fixture
def machine(machine, index):
    """Room for two environments of 10 MB each, which share a package of another 10 MB, but not for three."""
    index.add("sympy", "1.15", padding=5 * MB)
    for patch in (1, 2, 3):
        index.add("torch", f"2.8.{patch}", requires=["sympy"], padding=5 * MB)
    return machine.restarted(disk_budget_gb=0.039)


def built_ones(machine):
    return [patch for patch in (1, 2, 3) if machine.environments.is_built(machine.want(f"2.8.{patch}"))]


def test_the_least_recently_used_is_evicted_and_its_space_is_really_freed(machine, settings):
    first, second = machine.built("2.8.1"), machine.built("2.8.2")
    assert built_ones(machine) == [1, 2]
    machine.imported(first, "torch")
    machine.built("2.8.3")
    assert 2 not in built_ones(machine) and 1 in built_ones(machine)
    assert machine.rows(second) == []
    assert disk_usage(settings.environments_folder) < 39 * MB
    assert machine.imported(machine.built("2.8.2"), "torch") == "2.8.2"


def test_one_that_is_in_use_stays_and_the_budget_gives_way(machine):
    first, second = machine.built("2.8.1"), machine.built("2.8.2")
    with machine.environments.use(first), machine.environments.use(second):
        machine.restarted().built("2.8.3")
    assert built_ones(machine) == [1, 2, 3]


def test_compiled_kernels_get_what_the_environments_leave_of_the_budget(machine, settings):
    kernels = KernelCache.of(settings.model_copy(update={"disk_budget_gb": 0.039}))
    kernels.keep("local", "key", io.BytesIO(bytes(MB)))
    first, second = machine.built("2.8.1"), machine.built("2.8.2")
    assert kernels.find("local", "key")
    with machine.environments.use(first), machine.environments.use(second):
        machine.restarted().built("2.8.3")
    assert kernels.room_bytes() < 0 and not kernels.find("local", "key")


def test_a_build_that_may_not_evict_declines(machine):
    assert machine.environments.build(machine.want("2.8.1"), may_evict=False)
    machine.built("2.8.2")
    third = machine.want("2.8.3")
    assert not machine.environments.build(third, may_evict=False)
    assert built_ones(machine) == [1, 2] and machine.rows(third) == []


def test_a_cache_that_the_user_chose_loses_nothing(machine, monkeypatch, tmp_path):
    monkeypatch.setenv("UV_CACHE_DIR", str(tmp_path / "theirs"))
    machine = machine.restarted(disk_budget_gb=0.001)
    machine.built("2.8.1")
    cached = set((tmp_path / "theirs").rglob("padding.bin"))
    machine.built("2.8.2")
    assert built_ones(machine) == [2]
    assert cached and all(path.exists() for path in cached)


def test_a_disk_that_is_too_full_is_named_before_anything_is_downloaded_or_evicted(machine, index):
    machine.built("2.8.1")
    index.add("torch", "2.9.0", claimed_size=10**15)
    index.requests.clear()
    with pytest.raises(UnavailableError, match=r"the disk is too full\. It needs about .* GB, and .* free"):
        machine.built("2.9")
    assert index.downloads("torch") == [] and built_ones(machine) == [1]
