"""From a wanted environment to the plans that make it up. Each is resolved once, and then read from the database."""

import threading
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import sqlalchemy as sa

from canitrace.app.errors import NotFoundError
from canitrace.app.rules.requirements import parse_requirements
from canitrace.app.services.environments import adopted, interpreters
from canitrace.app.services.environments.interpreters import Inspection
from canitrace.app.services.environments.uv import Uv
from canitrace.app.store.database import Database, upsert
from canitrace.app.store.tables.environments import Environment, Pin
from canitrace.probe.contract import Device
from canitrace.workers.environments.builds import CudaNeeds
from canitrace.workers.environments.extras import Base, already_met, pin_extras
from canitrace.workers.environments.folders import PLATFORM, Folders, Plan, digest
from canitrace.workers.environments.pinning import pin_environment, request_of
from canitrace.workers.interpreter import Wanted


class NotPinnedError(Exception):
    """The answer would take a resolver, and the caller wanted a quick one."""


@dataclass(frozen=True)
class Layers:
    python: Path
    base: Plan | Inspection
    overlay: Plan | None

    @property
    def plans(self) -> list[Plan]:
        """The folders that must be built, in order."""
        return [each for each in (self.base, self.overlay) if isinstance(each, Plan)]


class Catalogue:
    def __init__(self, uv: Uv, database: Database, folders: Folders, *, source_builds: bool, asked_at: float) -> None:
        self._asked_at = asked_at
        self._uv = uv
        self._database = database
        self._folders = folders
        self._source_builds = source_builds
        self._inspections: dict[int, Inspection] = {}
        self._resolving: dict[tuple[int, str], threading.Lock] = defaultdict(threading.Lock)

    def environment(self, environment_id: int) -> Environment:
        with self._database.read() as session:
            environment = session.get(Environment, environment_id)
        if environment is None:
            raise NotFoundError(f"There is no environment {environment_id}.")
        return environment

    def layers(self, wanted: Wanted, *, afresh: bool = False, quick: bool = False) -> Layers:
        """`afresh` looks at an adopted interpreter again. `quick` raises NotPinnedError and never asks an index."""
        environment = self.environment(wanted.environment_id)
        base: Plan | Inspection
        if environment.interpreter is None:
            base = self._managed(environment, wanted, quick=quick)
            python = self._folders.root / base.folder_name / "bin/python"
            beside = Base(base.python, base.packages)
        else:
            python = interpreters.python_at(environment.interpreter)
            base = self._adopted(environment, python, afresh=afresh)
            packages = {"torch": str(base.torch)} | base.packages
            beside = Base(base.python.rpartition(".")[0], packages, base.needs)

        extras = tuple(parse_requirements(wanted.requirements))
        if already_met(beside, extras):
            return Layers(python, base, None)
        overlay = self._pinned(
            environment,
            f"{PLATFORM}/extras/{digest(beside.python, beside.packages, extras)}",
            lambda: pin_extras(self._uv, self._database, beside, extras, source_builds=self._source_builds),
            quick=quick,
        )
        return Layers(python, base, replace(overlay, extras=extras) if overlay.packages else None)

    def _managed(self, environment: Environment, wanted: Wanted, *, quick: bool) -> Plan:
        needs = CudaNeeds.here() if wanted.device is Device.CUDA else None
        request = request_of(environment, needs)
        variant = f"{PLATFORM}/{wanted.device.value}" + (f"/{needs.key}" if needs else "")

        def resolve() -> Plan:
            # Resolving again could move some dependency by a patch release, and cost a second folder for nothing.
            built = (marker.plan for marker in self._folders.markers().values() if marker.plan.request == request)
            return next(built, None) or pin_environment(self._uv, environment, needs, source_builds=self._source_builds)

        return replace(self._pinned(environment, variant, resolve, quick=quick), request=request)

    def _adopted(self, environment: Environment, python: Path, *, afresh: bool) -> Inspection:
        found = None if afresh else self._inspections.get(environment.id)
        if found is None:
            found = interpreters.inspect_for_adoption(python, self._uv.commands, unless_seen_since=self._asked_at)
            self._inspections[environment.id] = found
            if not adopted.fits(environment, found):
                with self._database.write() as session:
                    adopted.follow(session, environment, found)
        return found

    def _pinned(self, environment: Environment, variant: str, resolve: Callable[[], Plan], *, quick: bool) -> Plan:
        if stored := self._stored(environment, variant):
            return stored
        if quick:
            raise NotPinnedError
        with self._resolving[environment.id, variant]:
            if stored := self._stored(environment, variant):
                return stored
            plan = resolve()
            columns = {"python": plan.python, "packages": plan.packages, "sizes": plan.sizes}
            with self._database.write() as session:
                pin = upsert(session, Pin).values(environment_id=environment.id, variant=variant, **columns)
                session.execute(pin.on_conflict_do_nothing())
        # Another worker may have got there first, and then its answer is everyone's.
        return self._stored(environment, variant) or plan

    def _stored(self, environment: Environment, variant: str) -> Plan | None:
        with self._database.read() as session:
            pin = session.scalar(sa.select(Pin).where(Pin.environment_id == environment.id, Pin.variant == variant))
        return Plan(pin.python, pin.packages, pin.sizes) if pin else None
