import html
import re
from xml.etree import ElementTree

import pytest

from probe.contract import Graph, Node
from tests.support.graphs import branching, captured, tangle, transformer
from tests.support.store import add_column, store_results
from tests.support.web import Web

# Markup to a browser, and escapes, entities, records or markup to Graphviz.
LABELS = [
    "<script>alert(1)</script>",
    '"><img src=x onerror=alert(1)>',
    "<<b>bold</b>>",
    r"\N \G \l ends in \ ".strip(),
    'a" ]; x -> y [label="',
    "&amp; &nope; {a|b} ]]> ?#%",
    "模型 \N{ROCKET} \uffff",
]


@pytest.fixture
def client(settings, database):
    for version in ("2.7", "2.8"):
        add_column(database, version, f"{version}.0", "4.57.3")
    return Web(settings, database).client("reader")


@pytest.fixture
def store(settings, database, client):
    def store_outcome(outcome, version="2.8"):
        result_id = store_results(database, settings, "model", {version: {"export": outcome}})[version, "export"]
        graphs = client.get(f"/api/v1/results/{result_id}").json()["graphs"]
        return result_id, graphs and f"/graphs/{graphs[0]['id']}"

    return store_outcome


def links(page):
    return {html.unescape(each) for each in re.findall(r'href="(/(?:graphs|diff|api)[^"]*)"', page)}


def test_labels_stay_text_in_every_view_and_their_modules_open(client, store):
    nodes = [
        Node(f"{label}{n}", "call", label, label, [f"{label}0"], label, label, label, label)
        for label in LABELS
        for n in range(2)
    ]
    before, _ = store(captured(transformer(1)), "2.7")
    after, address = store(captured(Graph(nodes, "\n".join(LABELS))))
    views = [f"{address}?view={view}" for view in ("drawing", "operators", "counts")]
    for page in (client.get(each).text for each in [*views, f"/diff?a={before}&b={after}"]):
        assert not re.search("<script>alert|<img src=x|<b>bold", page)
        assert [label for label in LABELS[:-1] if label not in html.unescape(page)] == []
    assert "<script>alert" not in client.get(f"{address}?view=text").text + client.get(f"{address}/nodes/1").text
    drawn = [each.text for each in ElementTree.fromstring(client.get(f"{address}/drawing.svg").content).iter()]
    assert set(LABELS[:-1]) <= set(drawn)
    modules = [each for each in links(client.get(address).text) if "?module=" in each]
    assert [client.get(each).status_code for each in modules] == [200] * len(LABELS)


def test_every_link_on_the_pages_of_several_graphs_leads_somewhere(client, store):
    before, _ = store(captured(transformer(2, "gelu")), "2.7")
    after, address = store(captured(branching(), transformer(2)))
    starts = [f"{address}?result={after}&subgraph=true_graph_0&node=7", address, f"/diff?a={before}&b={after}", "/diff"]
    found = {link for start in starts for link in links(client.get(start).text)}
    assert len(found) > 30
    assert {link: status for link in found if (status := client.get(link).status_code) != 200} == {}


def test_a_flat_graph_of_5000_nodes_opens_a_sheet_at_a_time(client, store):
    _, address = store(captured(tangle(5000)))
    page = client.get(f"{address}?node=4321").text
    assert "Boxes 4,301 to 4,400 of 5,000" in page
    assert (page.count('<g class="box operator'), page.count("operator chosen")) == (100, 1)


def test_an_empty_graph_and_an_offset_past_the_end_open(client, store):
    _, address = store(captured(Graph([])))
    for view in ("drawing", "operators", "counts", "text"):
        assert [client.get(f"{address}?view={view}&offset={offset}").status_code for offset in (0, 900)] == [200, 200]


def test_a_graph_is_not_shown_under_a_result_that_lacks_it(client, store):
    (_, address), (failed, _) = store(captured(transformer())), store("fail", "2.7")
    response = client.get(f"{address}?result={failed}")
    assert (response.status_code, f"Result {failed} has no graph" in response.text) == (404, True)


def test_the_picker_offers_the_models_other_graphs_with_the_older_torch_first(client, store):
    (passed, _), (failed, _) = store(captured(transformer())), store("fail", "2.7")
    assert links(client.get(f"/diff?a={failed}").text) == {f"/diff?a={failed}&b={passed}"}
    assert links(client.get(f"/diff?b={failed}").text) == {f"/diff?a={failed}&b={passed}"}
    assert "no other graph yet" in client.get(f"/diff?a={passed}").text
    assert "has no graph to compare" in client.get(f"/diff?a={failed}&b={passed}").text
