import pytest

from tests.support.store import add_column
from tests.support.web import Web


@pytest.mark.parametrize("noun", ["environments", "tokens", "suites"])
def test_a_short_list_can_be_read_in_pages_too(settings, database, noun):
    web = Web(settings, database)
    for version in ("2.7.1", "2.8.0"):
        add_column(database, version, version, "4.57.3")
        web.secret("reader", version)
    add_column(database, "2.16.0", "2.16.0", "5.27.1")
    admin = web.client("admin")
    pages = [admin.get(f"/api/v1/{noun}?limit=2").json()]
    while pages[-1]["next"]:
        pages.append(admin.get(pages[-1]["next"]).json())
    assert len(pages) > 1 and {len(page[noun]) for page in pages[:-1]} == {2}
    assert admin.get(f"/api/v1/{noun}").json() == {noun: [each for page in pages for each in page[noun]], "next": None}
