"""Suites: named sets of models, built in or the user's own."""

import re
from collections.abc import Sequence
from pathlib import Path

from pydantic import BaseModel
from sqlalchemy import delete, insert, select
from sqlalchemy.orm import Session

from canitrace.app.errors import BadInputError, NotFoundError, unknown
from canitrace.app.libraries import NAMED, catalogue
from canitrace.app.resources import resource_folder
from canitrace.app.rules.documents import SUFFIXES
from canitrace.app.services import models
from canitrace.app.services.models.draft import Draft
from canitrace.app.services.models.requests import ModelRequest
from canitrace.app.services.tokens import Actor
from canitrace.app.store.database import upsert
from canitrace.app.store.tables.models import Model, Revision, Suite, SuiteMember

# Every architecture that an environment has. Only a worker can list them, so it adds their cells to the job.
EVERY_ARCHITECTURE = "transformers"
_RESERVED = ("examples", "popular", EVERY_ARCHITECTURE)


class SuiteView(BaseModel):
    name: str
    built_in: bool
    models: list[str]


def examples() -> list[ModelRequest]:
    paths = sorted(path for path in resource_folder("examples").iterdir() if path.suffix in SUFFIXES)
    return [ModelRequest(name=path.stem, script=path.read_text(encoding="utf-8")) for path in paths]


def popular() -> list[ModelRequest]:
    lines = Path(__file__).with_name("popular.txt").read_text(encoding="utf-8").splitlines()
    return [ModelRequest(architecture=name) for line in lines if (name := line.partition("#")[0].strip())]


def of_library(library: str) -> list[str]:
    return [f"{library}:{name}" for name in catalogue.suite(library)]


def is_built_in(session: Session, name: str) -> bool:
    """A library may have been added after someone gave a suite its name, and theirs then stands."""
    return name in _RESERVED or (name in NAMED and session.get(Suite, name) is None)


def shipped_members(session: Session, name: str) -> list[ModelRequest] | None:
    """None for a user's suite, and for the one that a worker lists."""
    if name == EVERY_ARCHITECTURE or not is_built_in(session, name):
        return None
    if name in NAMED:
        return [ModelRequest(library=member) for member in of_library(name)]
    return examples() if name == "examples" else popular()


def own_drafts(session: Session, name: str) -> list[Draft]:
    """The current revision of each model in a user's suite."""
    _find(session, name)
    members = select(Revision).join(Model, models.IS_CURRENT).join(SuiteMember).where(SuiteMember.suite == name)
    return [models.outline_of(revision) for revision in session.scalars(members.order_by(Model.name))]


def member_names(session: Session, name: str) -> list[str]:
    if shipped := shipped_members(session, name):
        return [request.label for request in shipped]
    if name == EVERY_ARCHITECTURE:
        members = select(Model.name).where(Model.name.startswith("arch:"))
    else:
        members = select(Model.name).join(SuiteMember).where(SuiteMember.suite == _find(session, name).name)
    return list(session.scalars(members.order_by(Model.name)))


def names(session: Session) -> list[str]:
    return list(dict.fromkeys([*_RESERVED, *NAMED, *session.scalars(select(Suite.name).order_by(Suite.name))]))


def view(session: Session, name: str) -> SuiteView:
    return SuiteView(name=name, built_in=is_built_in(session, name), models=member_names(session, name))


def save(session: Session, actor: Actor, name: str, drafts: Sequence[Draft]) -> SuiteView:
    """Creates the suite, or replaces its members."""
    if not _is_name(name) or is_built_in(session, name):
        raise BadInputError(
            "A suite's name has up to 100 letters, digits, dots, dashes and underscores, "
            f"and is none of {(*_RESERVED, *NAMED)}."
        )
    # One that is already there is locked and left as it is.
    new = upsert(session, Suite).values(name=name, owner_id=actor.token_id)
    locking = new.on_conflict_do_update(index_elements=[Suite.name], set_={"owner_id": Suite.owner_id})
    actor.require_owner(
        session.scalar(locking.returning(Suite.owner_id)), f"change the suite {name!r}, which is another's"
    )
    revision_ids = models.store(session, drafts, actor).values()
    session.execute(delete(SuiteMember).where(SuiteMember.suite == name))
    for model_id in session.scalars(select(Revision.model_id).where(Revision.id.in_(revision_ids))).all():
        session.execute(insert(SuiteMember).values(suite=name, model_id=model_id))
    return view(session, name)


def remove(session: Session, actor: Actor, name: str) -> None:
    """Its models stay."""
    if is_built_in(session, name):
        raise BadInputError(f"The suite {name!r} is built in.")
    suite = _find(session, name, lock=True)
    actor.require_owner(suite.owner_id, "remove this suite")
    session.delete(suite)


def _is_name(text: str) -> bool:
    return re.fullmatch(r"\w[\w.-]{0,99}", text) is not None


def _find(session: Session, name: str, lock: bool = False) -> Suite:
    suite = session.get(Suite, name, with_for_update=lock) if _is_name(name) else None
    if suite is None:
        raise NotFoundError(str(unknown("suite", name, names(session))))
    return suite
