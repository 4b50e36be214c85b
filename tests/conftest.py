import os
from pathlib import Path

import pytest

from canitrace.app.settings import Settings
from canitrace.app.store.database import open_database
from tests.support.cells import CellBench
from tests.support.releases import chosen_releases, managed_python, ready_python
from tests.support.services import Postgres
from tools.fetch_test_programs import put_on_path

put_on_path()

_LONG = {line for line in Path(__file__).with_name("long.txt").read_text().splitlines() if not line.startswith("#")}
_QUICK_ON_POSTGRES = ("tests/app/store/", "tests/app/services/queue/")


def pytest_generate_tests(metafunc):
    """Whatever under tests/app uses the store runs on both databases."""
    if "database" in metafunc.fixturenames and metafunc.definition.nodeid.startswith("tests/app/"):
        metafunc.parametrize("store_url", ["sqlite", "postgres"], indirect=True)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "release" in item.fixturenames:
            item.add_marker(pytest.mark.one_release)
        if item.nodeid.startswith("tests/releases/"):
            # Or `make test` would download every release.
            item.add_marker(pytest.mark.releases)
        on_postgres = hasattr(item, "callspec") and item.callspec.params.get("store_url") == "postgres"
        if item.nodeid.partition("::")[0] in _LONG or (on_postgres and not item.nodeid.startswith(_QUICK_ON_POSTGRES)):
            item.add_marker(pytest.mark.long)


@pytest.fixture(scope="session", autouse=True)
def _ignore_the_developers_own_settings():
    torch_index = os.environ.get("CANITRACE_TORCH_INDEX", "off")
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("CANITRACE_")]:
            patch.delenv(name)
        # Tests call no index but the one that pip is set up with, and their own, unless told to.
        patch.setenv("CANITRACE_TORCH_INDEX", torch_index)
        # No process outlives its test.
        patch.setenv("CANITRACE_KEEP_WARM_SECONDS", "0")
        yield


@pytest.fixture(scope="session")
def store_postgres():
    with Postgres() as postgres:
        yield postgres


@pytest.fixture
def store_url(request):
    if getattr(request, "param", "sqlite") == "sqlite":
        yield None
    else:
        with request.getfixturevalue("store_postgres").database() as url:
            yield url


@pytest.fixture
def settings(tmp_path, store_url):
    return Settings(home=tmp_path / "home", database_url=store_url)


@pytest.fixture
def database(settings):
    database = open_database(settings)
    yield database
    database.close()


@pytest.fixture(scope="session")
def bench():
    with CellBench() as bench:
        yield bench


@pytest.fixture(scope="session", params=chosen_releases())
def release(request):
    return request.param


@pytest.fixture(scope="session")
def release_bench(release, tmp_path_factory):
    python = ready_python(release) or managed_python(release, tmp_path_factory.mktemp("home"))
    with CellBench(python, release=release) as bench:
        yield bench
