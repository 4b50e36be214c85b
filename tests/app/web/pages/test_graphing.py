import html
import re
from xml.etree import ElementTree

from probe.contract import Graph, Node
from tests.support.graph_site import site_fixture  # noqa: F401
from tests.support.graphs import branching, captured, tangle, transformer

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


def links(page):
    return {html.unescape(each) for each in re.findall(r'href="(/(?:graphs|diff|api)[^"]*)"', page)}


def test_labels_stay_text_in_every_view_and_their_modules_open(site):
    nodes = [
        Node(f"{label}{n}", "call", label, label, [f"{label}0"], label, label, label, label)
        for label in LABELS
        for n in range(2)
    ]
    (before, _), (after, address) = site.store(captured(transformer(1)), captured(Graph(nodes, "\n".join(LABELS))))
    views = [f"{address}?view={view}" for view in ("drawing", "operators", "counts")]
    for page in (site.get(each).text for each in [*views, f"/diff?a={before}&b={after}"]):
        assert not re.search("<script>alert|<img src=x|<b>bold", page)
        assert [label for label in LABELS[:-1] if label not in html.unescape(page)] == []
    assert "<script>alert" not in site.get(f"{address}?view=text").text + site.get(f"{address}/nodes/1").text
    drawn = [each.text for each in ElementTree.fromstring(site.get(f"{address}/drawing.svg").content).iter()]
    assert set(LABELS[:-1]) <= set(drawn)
    modules = [each for each in links(site.get(address).text) if "?module=" in each]
    assert [site.get(each).status_code for each in modules] == [200] * len(LABELS)


def test_every_link_on_the_pages_of_several_graphs_leads_somewhere(site):
    (before, _), (after, address) = site.store(captured(transformer(2, "gelu")), captured(branching(), transformer(2)))
    starts = [f"{address}?result={after}&subgraph=true_graph_0&node=7", address, f"/diff?a={before}&b={after}", "/diff"]
    found = {link for start in starts for link in links(site.get(start).text)}
    assert len(found) > 30
    assert {link: status for link in found if (status := site.get(link).status_code) != 200} == {}


def test_a_flat_graph_of_5000_nodes_opens_a_sheet_at_a_time(site):
    ((_, address),) = site.store(captured(tangle(5000)))
    page = site.get(f"{address}?node=4321").text
    assert "Boxes 4,301 to 4,400 of 5,000" in page
    assert (page.count('<g class="box operator'), page.count("operator chosen")) == (100, 1)


def test_an_empty_graph_and_an_offset_past_the_end_open(site):
    ((_, address),) = site.store(captured(Graph([])))
    for view in ("drawing", "operators", "counts", "text"):
        assert [site.get(f"{address}?view={view}&offset={offset}").status_code for offset in (0, 900)] == [200, 200]


def test_a_graph_is_not_shown_under_a_result_that_lacks_it(site):
    (_, address), (failed, _) = site.store(captured(transformer()), "fail")
    response = site.get(f"{address}?result={failed}")
    assert (response.status_code, f"Result {failed} has no graph" in response.text) == (404, True)


def test_the_picker_offers_the_models_other_graphs_with_the_older_torch_first(site):
    (failed, _), (passed, _) = site.store("fail", captured(transformer()))
    assert links(site.get(f"/diff?a={failed}").text) == {f"/diff?a={failed}&b={passed}"}
    assert links(site.get(f"/diff?b={failed}").text) == {f"/diff?a={failed}&b={passed}"}
    assert "no other graph yet" in site.get(f"/diff?a={passed}").text
    assert "has no graph to compare" in site.get(f"/diff?a={failed}&b={passed}").text
