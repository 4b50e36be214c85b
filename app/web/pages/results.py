from fastapi import APIRouter, Request, Response
from sqlalchemy.orm import Session

from canitrace.app.errors import TooLargeError
from canitrace.app.rules.artifacts import never_has_a_file, why_no_file
from canitrace.app.rules.changes import WORKING
from canitrace.app.services import results
from canitrace.app.services.causes import notes
from canitrace.app.services.matrix import overviews
from canitrace.app.services.matrix.scope import Scope, all_columns
from canitrace.app.services.results import artifacts, history, reruns
from canitrace.app.store import graphs
from canitrace.app.web.auth import Reader, Submitter
from canitrace.app.web.context import Id, Reading, TheService
from canitrace.app.web.pages import polling
from canitrace.app.web.pages.rendering import redirect, render
from canitrace.probe.contract import Node

router = APIRouter()
_OPERATORS_SHOWN = 25
_RUNS_SHOWN = 8
# Unpacking a larger graph would hold the page up.
_LARGEST_PREVIEWED = 10_000


@router.get("/results/{result_id}")
def result_page(result_id: Id, request: Request, actor: Reader, session: Reading) -> Response:
    # While this is held, the session answers every other look-up of it from memory.
    stored = results.find(session, result_id)
    result, revision, cause = results.detail(session, result_id), stored.revision, stored.cause
    columns = all_columns(session)
    row = overviews.row_of(session, revision, Scope(columns, result.scenario, result.device, result.backend))
    first = result.graphs[0] if result.graphs and result.graphs[0].nodes <= _LARGEST_PREVIEWED else None
    is_mended = any(each.verdict in WORKING for each in result.workarounds)
    return render(
        request,
        "results/result.html",
        result=result,
        is_current=revision.digest == revision.model.current_digest,
        columns=columns,
        across={cell.environment: cell for cell in row.cells},
        with_graphs=history.with_graphs(session, [cell.result_id for cell in row.cells]),
        withheld=artifacts.why_withheld(session, actor, stored) if result.artifact else None,
        why_no_file=why_no_file(result.backend, result.scenario, result.verdict),
        may_have_a_file=is_mended and not never_has_a_file(result.backend, result.scenario),
        runs=history.of_cell(session, result_id, _RUNS_SHOWN),
        operators=_first_rows(session, first.id) if first else [],
        cause=cause if notes.example_of(session, cause) else None,
        note=notes.on(session, cause),
        poll=polling.WHILE_BUSY if result.diagnosis_job_id or (result.shrinking and result.shrinking.running) else 0,
    )


@router.get("/results/{result_id}/preview")
def preview(result_id: Id, request: Request, session: Reading) -> Response:
    stored = results.find(session, result_id)
    return render(request, "results/preview.html", result=results.view(stored), note=notes.on(session, stored.cause))


@router.post("/results/{result_id}/rerun")
def run_again(result_id: Id, actor: Submitter, service: TheService) -> Response:
    return redirect(f"/jobs/{service.run_again(actor, result_id)}")


@router.post("/results/{result_id}/keep")
def keep_file(result_id: Id, actor: Submitter, service: TheService) -> Response:
    with service.database.write() as session:
        job_id = reruns.keep_file(session, service.settings, actor, result_id)
    return redirect(f"/jobs/{service.announce(job_id)}")


def _first_rows(session: Session, graph_id: int) -> list[Node]:
    """A large graph begins with its weights, which would fill the table."""
    try:
        nodes = graphs.load_to_show(session, graph_id).nodes
    except TooLargeError:
        return []
    return (
        nodes if len(nodes) <= _OPERATORS_SHOWN else [node for node in nodes if node.kind == "call"][:_OPERATORS_SHOWN]
    )
