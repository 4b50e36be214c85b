"""What a job would take, before it is submitted. Nothing is stored, and no index or hub is asked."""

from contextlib import suppress

from pydantic import BaseModel, Field
from sqlalchemy import select
from sqlalchemy.orm import Session

from canitrace.app.errors import BadInputError, named_in_a_request, unknown
from canitrace.app.libraries import NAMED
from canitrace.app.rules import documents, scripts
from canitrace.app.rules.requirements import parse_requirements, requirement_name
from canitrace.app.rules.script_forms import is_as_written
from canitrace.app.rules.specs import Spec, SpecKind, parse_spec
from canitrace.app.services import environments, suites
from canitrace.app.services.environments import track_list
from canitrace.app.services.jobs import job_rows
from canitrace.app.services.jobs.requests import JobRequest
from canitrace.app.services.models.requests import ModelRequest
from canitrace.app.store.tables.environments import Environment, Installation, InstallationState, Pin, Track
from canitrace.probe.contract import Scenario
from canitrace.probe.contract.backends import DEFAULT_BACKENDS, default_backends


class Download(BaseModel):
    what: str
    size_bytes: int | None = Field(default=None, description="Known once the environment's packages are pinned.")
    is_environment: bool = False


class Estimate(BaseModel):
    models: int
    environments: int
    backends: int = Field(description="Over all models. Where the job names none, each model has its own.")
    scenarios: int
    cells: int
    every_architecture: bool = Field(description="Whether a worker will add the cells of `suite:transformers`.")
    downloads: list[Download]


def estimate(session: Session, request: JobRequest) -> Estimate:
    specs = {spec.name: spec for spec in map(parse_spec, request.environments)}
    tracks = environments.tracks(session)
    with named_in_a_request():
        usual = [its_own for model in request.models for its_own in _usual_backends(session, model)]
    every_architecture = any(model.suite == suites.EVERY_ARCHITECTURE for model in request.models)
    named = list(dict.fromkeys(request.backends or ()))
    backends = job_rows.backends_for(usual + [DEFAULT_BACKENDS] * every_architecture, named)
    scenarios = len(set(request.scenarios or [Scenario.DEFAULT]))
    chosen = [_environment(session, spec, tracks) for spec in specs.values()]
    needed = (_environment_download(session, *each) for each in zip(specs.values(), chosen, strict=True))
    # Two names for one environment are one download.
    downloads = list({found.what: found for found in needed if found}.values())
    wanted = dict.fromkeys(what for model in request.models for what in _model_downloads(session, model, chosen))
    return Estimate(
        models=len(usual),
        environments=len(specs),
        backends=len(set().union(*backends.values())),
        scenarios=scenarios,
        cells=sum(len(backends[each]) for each in usual) * len(specs) * scenarios,
        every_architecture=every_architecture,
        downloads=downloads + [Download(what=what) for what in wanted],
    )


def _usual_backends(session: Session, model: ModelRequest) -> list[tuple[str, ...]]:
    """Of each model that it stands for. An archive is not opened for this."""
    if model.suite == suites.EVERY_ARCHITECTURE:
        return []
    if model.suite is not None:
        if members := suites.shipped_members(session, model.suite):
            return [each for member in members for each in _usual_backends(session, member)]
        sources = (draft.source for draft in suites.own_drafts(session, model.suite))
        return [default_backends(source.as_written, source.saved) for source in sources]
    # One that is still being typed is counted too.
    with suppress(BadInputError):
        as_written = model.script is not None and is_as_written(_script(model).text, "script.py", {})
        return [default_backends(as_written, saved=model.program is not None)]
    return [DEFAULT_BACKENDS]


def _script(model: ModelRequest) -> documents.Script:
    return documents.as_script(model.script or "", model.name or "script", model.format)


def _environment(session: Session, spec: Spec, tracks: dict[str, Track]) -> Environment | None:
    if track := tracks.get(spec.name):
        return track.environment
    if spec.kind is SpecKind.TRACK:
        raise unknown("environment", spec.name, dict.fromkeys([*tracks, "latest", "nightly"]))
    return environments.environment_for(session, spec)


def _environment_download(session: Session, spec: Spec, environment: Environment | None) -> Download | None:
    if environment is None:
        return None if spec.interpreter else Download(what=f"the environment {spec.name}", is_environment=True)
    if not track_list.needs_download(session, environment.id):
        return None
    pins = session.scalars(select(Pin).where(Pin.environment_id == environment.id))
    size = max((sum(filter(None, pin.sizes.values())) for pin in pins), default=0)
    what = f"torch {environment.torch} with transformers {environment.transformers}"
    return Download(what=what, size_bytes=size or None, is_environment=True)


def _model_downloads(session: Session, model: ModelRequest, chosen: list[Environment | None]) -> list[str]:
    script = _script(model)
    header = scripts.read_header(script.text, model.name or "The script")
    asked = [*header.requirements, *script.requirements, *model.requirements]
    library = (model.library or model.suite or "").partition(":")[0]
    if library in NAMED and (model.library or suites.is_built_in(session, library)):
        asked.append(NAMED[library].package or library)
    named = parse_requirements(text for text in asked if ".whl" not in text)
    extras = [text for text in named if requirement_name(text) not in ("torch", "transformers")]
    downloads = [f"{repository}, from the hub" for repository in header.repositories]
    if model.hub:
        downloads.append(f"the {'weights' if model.real_weights else 'config'} of {model.hub}, from the hub")
    if extras and not all(each and _has_extras(session, each, extras) for each in chosen):
        downloads.append(f"{', '.join(extras)}, where an environment lacks them")
    return downloads


def _has_extras(session: Session, environment: Environment, extras: list[str]) -> bool:
    ready = (Installation.environment_id == environment.id, Installation.state == InstallationState.READY)
    return any(set(each) == set(extras) for each in session.scalars(select(Installation.extras).where(*ready)))
