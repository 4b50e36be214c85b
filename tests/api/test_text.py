"""What `check` advises below its results."""

import pytest

from canitrace.api.printing import literal_console, rendered
from canitrace.api.text import results_as_text
from canitrace.app.services import jobs, results
from canitrace.probe.contract import Failure, Outcome, Stage, Verdict
from tests.support.graphs import captured, transformer
from tests.support.store import add_column, store_results


@pytest.fixture
def printed(settings, database):
    def printed(server=None, **outcomes):
        add_column(database, "2.8", "2.8.0")
        store_results(database, settings, "m", {"2.8": outcomes})
        with database.read() as session:
            parts = results_as_text(jobs.view(session, 1), results.of_job(session, 1, 100).results, server)
        return rendered(parts, literal_console()).splitlines()

    return printed


def test_it_says_how_to_get_a_repro_and_the_graph_of_a_pass(printed):
    assert printed(fx="fail", export=captured(transformer(1)))[-3:] == [
        "`canitrace repro 1` prints a stand-alone script; --diagnose looks for workarounds.",
        "`canitrace shrink 1` cuts it down to a few lines.",
        "The first pass is result 2. `canitrace graph 2` prints its operators.",
    ]


def test_results_from_a_server_are_not_looked_for_in_the_local_database(printed):
    assert printed("http://ci:8000", fx="fail", export=captured(transformer(1)))[-3:] == [
        "`canitrace repro 1 --server http://ci:8000` prints a stand-alone script; --diagnose looks for workarounds.",
        "`canitrace shrink 1 --server http://ci:8000` cuts it down to a few lines.",
        "The first pass is result 2. http://ci:8000/results/2 shows its operators.",
    ]


def test_a_missing_package_is_to_be_added_and_not_diagnosed(printed):
    error = Failure(Stage.LOAD, "ModuleNotFoundError", "No module named 'einops'")
    assert printed(fx=Outcome(Verdict.BROKEN, f"{error.type}: {error.message}", error))[-2:] == [
        "Add a missing package with --with PACKAGE, or code of your own with --include PATH.",
        "`canitrace repro 1` prints a stand-alone script.",
    ]
