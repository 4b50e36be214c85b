"""A stored result's repro script and its bug report."""

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from canitrace.app.errors import NotFoundError
from canitrace.app.rules.diagnosis import bug_reports, repros
from canitrace.app.rules.diagnosis.embedding import MOST_EMBEDDED_BYTES
from canitrace.app.rules.diagnosis.findings import Findings
from canitrace.app.rules.labels import way_of
from canitrace.app.services import diagnoses, models, shrinks
from canitrace.app.services.diagnoses import project_files
from canitrace.app.services.models.hub import Pinned
from canitrace.app.store import blobs
from canitrace.app.store.tables.diagnoses import Diagnosis
from canitrace.app.store.tables.environments import Environment
from canitrace.app.store.tables.models import Blob, Revision
from canitrace.app.store.tables.results import Result
from canitrace.probe.contract import FINDINGS, Outcome

_MOST_SHOWN_BYTES = 15_000
_MOST_READ_BYTES = 10_000_000


def subject_of(session: Session, result: Result) -> repros.Subject:
    revision, setup = result.revision, result.setup
    source, project = models.source_of(revision), None
    if source.import_paths:
        files, unread, project = project_files.used_by_script(session, revision)
    else:
        files, unread = _files(session, revision)
    environment = session.get_one(Environment, result.environment_id)
    # Every managed environment has transformers, which a script that does not import it has no use for.
    extras = [text for text in environment.requirements if not text.startswith("transformers")]
    code = {each.repository: each.commit for each in map(Pinned.parse, revision.repositories) if each.code_only}
    needs = setup.python, setup.packages, [*revision.requirements, *extras]
    return repros.Subject(source, files, *needs, unread, code, result.backend, project)


def _files(session: Session, revision: Revision) -> tuple[dict[str, bytes], list[str]]:
    """And the names of the others."""
    source, sizes = models.source_of(revision), _stored_sizes(session, revision)
    # Weights may be hundreds of megabytes. The code is still read, for the packages that it imports.
    is_small = sum(sizes.values()) <= MOST_EMBEDDED_BYTES
    files = {name: blobs.get(session, revision.files[name]) for name in sizes if name == source.entry}
    room = _MOST_READ_BYTES
    for name in (name for name in sizes if name != source.entry and (is_small or name.endswith(".py"))):
        if (content := blobs.get_if_small(session, revision.files[name], room)) is not None:
            files[name], room = content, room - len(content)
    outside = models.as_outside(revision.outside)
    return files, sorted({*sizes, *outside.in_place, *outside.uploaded} - files.keys())


def _stored_sizes(session: Session, revision: Revision) -> dict[str, int]:
    """Of its files as they are stored, compressed."""
    lengths = select(Blob.digest, func.length(Blob.compressed)).where(Blob.digest.in_(set(revision.files.values())))
    by_digest = dict(session.execute(lengths).all())
    return {name: by_digest[digest] for name, digest in revision.files.items()}


def title_of(result: Result) -> str:
    return f"{result.revision.model.name}, with {way_of(result.backend, result.scenario)} on torch {result.setup.torch}"


def write(subject: repros.Subject, title: str, outcome: Outcome, submodule: str = "") -> str:
    """`outcome` is a result's own, or that of one of its submodules alone."""
    about = [f"{submodule}{' of ' * bool(submodule)}{title}: {outcome.verdict}", outcome.summary]
    ending = "It exits with an error while the fault is there." if outcome.verdict in FINDINGS else ""
    about.append(f"Run it with `uv run repro.py`. {ending}")
    return repros.assemble(subject, outcome.repro, about, error_type=outcome.error.type if outcome.error else "")


def script(session: Session, result: Result, culprit: str | None = None) -> str:
    subject, title = subject_of(session, result), title_of(result)
    if not culprit:
        return write(subject, title, diagnoses.outcome_of(result))
    findings = _findings(session, result)
    fault = next((fault for fault in findings.faults if fault.path == culprit), None) if findings else None
    if findings is None or fault is None or culprit not in findings.repros:
        known = f"Its culprits: {', '.join(findings.culprits) or 'none'}." if findings else "Diagnose it first."
        raise NotFoundError(f"Result {result.id} has no repro for the submodule {culprit[:200]!r}. {known}")
    return write(subject, title, Outcome(fault.verdict, fault.summary, repro=findings.repros[culprit]), culprit)


def script_if_short(session: Session, result: Result) -> str:
    """For a page, which a large model must not hold up."""
    is_small = sum(_stored_sizes(session, result.revision).values()) <= _MOST_SHOWN_BYTES
    text = script(session, result) if is_small else ""
    return text if len(text) <= 4 * _MOST_SHOWN_BYTES else ""


def bug_report(session: Session, result: Result) -> str:
    setup, findings = result.setup, _findings(session, result)
    alone = [fault.path for fault in findings.faults if fault.original and fault.path] if findings else []
    facts = {
        "Python": setup.python,
        "Platform": setup.platform,
        "Device": setup.gpu or str(setup.device),
        "Driver": setup.driver,
        "Compiler": setup.compiler,
    }
    return bug_reports.write(
        bug_reports.Case(
            model=result.revision.model.name,
            scenario=result.scenario,
            own=diagnoses.as_known(result),
            outcome=diagnoses.outcome_of(result),
            script=script(session, result),
            culprit_script=script(session, result, alone[0])
            if findings and set(alone) & set(findings.repros)
            else None,
            findings=findings,
            known=diagnoses.known_beside(session, result, ever=True),
            facts={name: value for name, value in facts.items() if value},
            packages=setup.packages,
            shrunk=shrinks.best(shrinks.of_result(session, result.id)),
        )
    )


def _findings(session: Session, result: Result) -> Findings | None:
    diagnosis = session.get(Diagnosis, result.id)
    return diagnoses.view(diagnosis) if diagnosis else None
