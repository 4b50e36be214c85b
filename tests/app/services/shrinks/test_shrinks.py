import pytest

from canitrace.app.rules.shrinking.findings import Shrunk
from canitrace.app.services import queue, shrinks
from canitrace.app.services.retention import model_removal
from canitrace.app.services.tokens import LOCAL_ADMIN
from tests.support.store import add_column, claim_next, store_results
from tests.support.web import Web, text_of

SHORT = Shrunk(script="x = '``` <b>'\n", lines=1, summary="It fails.", confirmed=True, shows_alone=True, finished=True)


@pytest.fixture
def ids(database, settings):
    add_column(database, "2.8", "2.8.0")
    found = store_results(database, settings, "relu", {"2.8": {"fx": "fail", "export": "pass", "dynamo": "broken"}})
    return {backend: result_id for (_, backend), result_id in found.items()}


@pytest.fixture
def web(settings, database):
    return Web(settings, database)


def report(database, claim, progress, ended=False):
    with database.write() as session:
        must_stop = shrinks.record(session, claim, progress, ended=ended)
        if ended:
            queue.finish(session, claim)
        return must_stop


def test_a_stopped_shrinking_ends_confirmed_and_a_cancelled_one_does_not_replace_it(web, database, ids):
    mine, result = web.client("submitter"), f"/api/v1/results/{ids['fx']}"
    assert mine.get(f"{result}/shrink").status_code == 404
    job = mine.post(f"{result}/shrink").json()
    assert mine.post(f"{result}/shrink").json() == job
    claim = claim_next(database)
    assert not report(database, claim, Shrunk(script="a\nb\n", lines=2, tries=4, doing="dropping statements"))
    assert "2 lines after 4 tries, dropping statements" in text_of(mine.get(f"/results/{ids['fx']}"))
    assert mine.get(result).json()["shrunk"] is None

    assert web.client("submitter", "another").post(f"{result}/shrink/stop").status_code == 403
    assert mine.post(f"{result}/shrink/stop").json()["running"]
    assert report(database, claim, Shrunk(script="a\n", lines=1))
    report(database, claim, SHORT, ended=True)

    again = mine.post(f"{result}/shrink").json()
    report(database, claim_next(database), Shrunk(script="unconfirmed\n", lines=1))
    mine.post(f"/api/v1/jobs/{again['id']}/cancel")
    stored = mine.get(result).json()
    assert (stored["verdict"], stored["shrunk"]["script"]) == ("fail", SHORT.script)
    latest = stored["shrinking"]
    assert (latest["script"], latest["running"], latest["confirmed"]) == ("unconfirmed\n", False, False)
    assert "cancelled" in latest["notes"][0]
    bug_report, page = mine.get(f"{result}/report").text, mine.get(f"/results/{ids['fx']}")
    assert f"````python\n{SHORT.script}" in bug_report and "unconfirmed" not in bug_report
    assert "<b>" in text_of(page) and "<b>" not in page.text

    with database.write() as session:
        model_removal.remove(session, LOCAL_ADMIN, stored["model_id"])
        assert shrinks.of_result(session, ids["fx"]) == []


def test_what_cannot_be_shrunk_is_refused_with_the_reason(web, database, ids):
    client = web.client("submitter")
    refusals = [client.post(f"/api/v1/results/{ids[backend]}/shrink") for backend in ("export", "dynamo")]
    assert ["no finding" in refusals[0].text, "does not run eagerly" in refusals[1].text] == [True, True]
    path = f"/api/v1/results/{ids['fx']}/shrink"
    assert "CANITRACE_SHRINK_SECONDS" in client.post(path, params={"seconds": 301}).text
    assert web.client("reader").post(path).status_code == 403
    assert claim_next(database) is None

    client.post(path)
    stopped = client.post(f"{path}/stop").json()
    assert (stopped["running"], stopped["script"], claim_next(database)) == (False, None, None)
