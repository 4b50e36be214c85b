from fastapi import APIRouter, Request, Response

from canitrace.app.errors import CanitraceError, unknown
from canitrace.app.libraries import NAMED
from canitrace.app.services import jobs, suites
from canitrace.app.services.jobs import estimates, job_cells, tallies
from canitrace.app.services.jobs.estimates import Estimate
from canitrace.app.services.jobs.requests import JobRequest
from canitrace.app.services.matrix.scope import all_columns
from canitrace.app.services.sweeps import sweep_environments
from canitrace.app.web.auth import Reader, Submitter
from canitrace.app.web.context import Cursor, Id, Reading, Service, TheService
from canitrace.app.web.pages import polling
from canitrace.app.web.pages.job_fields import column_names
from canitrace.app.web.pages.job_form import KINDS, JobForm
from canitrace.app.web.pages.rendering import redirect, render
from canitrace.app.web.posted_form import Sent
from canitrace.app.web.problems import status_of
from canitrace.probe.contract import Verdict

router = APIRouter()
_JOBS_SHOWN = 25
_CELLS_SHOWN = 200
_NEWEST_COLUMNS_CHOSEN = 4


@router.get("/jobs")
def jobs_page(request: Request, service: TheService, session: Reading, before: Cursor = None) -> Response:
    found = jobs.recent(session, _JOBS_SHOWN + 1, before)
    jobs.keep_tallies(service.database, found)
    return render(
        request,
        "jobs/jobs.html",
        jobs=found[:_JOBS_SHOWN],
        more=len(found) > _JOBS_SHOWN,
        before=before,
        labels={column.name: column.label for column in all_columns(session)},
        poll=polling.pace(session),
    )


@router.get("/jobs/{job_id}")
def job_page(
    job_id: Id,
    request: Request,
    actor: Reader,
    service: TheService,
    session: Reading,
    after: Cursor = None,
    verdict: Verdict | None = None,
) -> Response:
    stored, job = jobs.find(session, job_id), jobs.view(session, job_id)
    jobs.keep_tallies(service.database, [job])
    cells = job_cells.of_job(session, job_id, _CELLS_SHOWN + 1, after or 0, verdict)
    return render(
        request,
        "jobs/job.html",
        job=job,
        cells=cells[:_CELLS_SHOWN],
        more=len(cells) > _CELLS_SHOWN,
        after=after,
        verdict=verdict,
        may_cancel=actor.is_admin or actor.token_id == stored.submitter_id,
        diagnoses=stored.diagnose,
        not_columns=jobs.outside_the_matrix(session, job_id),
        pruned=job.total - tallies.done_and_total(session, job_id)[1] if job.finished and job.reused else 0,
        labels={column.name: column.label for column in all_columns(session)},
        poll=0 if job.finished else polling.WHILE_BUSY,
    )


@router.post("/jobs/{job_id}/cancel")
def cancel(job_id: Id, actor: Submitter, service: TheService) -> Response:
    with service.database.write() as session:
        jobs.cancel(session, actor, job_id)
    return redirect(f"/jobs/{job_id}")


@router.get("/submit")
def submit_page(request: Request, _: Submitter, service: TheService, session: Reading, example: str = "") -> Response:
    newest = all_columns(session)[-_NEWEST_COLUMNS_CHOSEN:]
    form = JobForm(environments=[column.name for column in newest] or ["latest"])
    if example:
        scripts = {str(each.name): each.script or "" for each in suites.examples()}
        if example not in scripts:
            raise unknown("example", example, scripts)
        form.name, form.script = example, scripts[example]
    return _page(request, service, form)


@router.post("/submit")
def submit(request: Request, actor: Submitter, service: TheService, sent: Sent) -> Response:
    form = JobForm.from_sent(sent.texts)
    try:
        form.take_files(sent.files, service.settings)
        if "preview" in sent.texts:
            return _page(request, service, form)
        return redirect(f"/jobs/{service.submit(actor, _asked_for(service, form))}")
    except CanitraceError as error:
        return _page(request, service, form, error)


@router.post("/submit/estimate")
def estimate(request: Request, _: Submitter, service: TheService, sent: Sent) -> Response:
    form = JobForm.from_sent(sent.texts)
    try:
        form.take_files(sent.files, service.settings)
    except CanitraceError as error:
        return render(request, "jobs/estimate.html", estimate=None, lacking=str(error))
    found, lacking = _estimate(service, form)
    return render(request, "jobs/estimate.html", estimate=found, lacking=lacking)


def _asked_for(service: Service, form: JobForm) -> JobRequest:
    wanted = form.request(column_names(service))
    wanted.environments = sweep_environments.spelled_out(service.database, service.settings, wanted.environments)
    return wanted


def _estimate(service: Service, form: JobForm) -> tuple[Estimate | None, str]:
    """Or else what is still to be put right."""
    try:
        wanted = _asked_for(service, form)
        with service.database.read() as session:
            return estimates.estimate(session, wanted), ""
    except CanitraceError as error:
        return None, str(error)


def _page(request: Request, service: Service, form: JobForm, error: CanitraceError | None = None) -> Response:
    found, lacking = _estimate(service, form)
    with service.database.read() as session:
        columns, suite_names = all_columns(session), suites.names(session)
    return render(
        request,
        "jobs/submit.html",
        status_of(error) if error else 200,
        form=form,
        problem=error and str(error),
        estimate=found,
        lacking="" if error else lacking,
        kinds=KINDS,
        columns=columns,
        suites=suite_names,
        examples=[each.name for each in suites.examples()],
        architectures=[each.architecture for each in suites.popular()],
        libraries={name: suites.of_library(name) for name in NAMED},
        max_mb=service.settings.max_request_mb,
        default_timeout=service.settings.timeout_seconds,
    )
