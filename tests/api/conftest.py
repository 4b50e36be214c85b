import pytest

from canitrace.client.warm import shared_pool


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """One for a file's tests, which so share a warm probe."""
    folder = tmp_path_factory.mktemp("api")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CANITRACE_HOME", str(folder / "home"))
        patch.setenv("CANITRACE_SLOTS", "1")
        patch.chdir(folder)
        yield folder / "home"
    shared_pool().close()
