"""The environments of one machine: described, built, held while in use, and evicted."""

import fcntl
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

import sqlalchemy as sa

from app.errors import CanitraceError, UnavailableError
from app.services import interpreters
from app.services.commands import Commands
from app.services.interpreters import Inspection
from app.services.uv import Uv, os_errors_named
from app.settings import Settings
from app.store.database import Database
from app.store.tables.environments import Environment, Installation, InstallationState, Pin
from workers.children import spawn
from workers.environments.budget import Budget
from workers.environments.builder import Builder
from workers.environments.catalogue import Catalogue, Layers, NotPinnedError
from workers.environments.folders import Folders, Marker
from workers.environments.plans import PLATFORM, Plan, digest
from workers.environments.progress import Progress, forget_missing
from workers.interpreter import Contents, Interpreter, Wanted

# One build at a time on a disk: the first is ready sooner, and the budget is reckoned on folders that hold still.
_BUILD_LOCK = "build"


class NotBuiltError(UnavailableError):
    """The environment was never built, or was evicted before it could be used."""


class Environments:
    """Safe to share between threads. Other processes may use the same folder at the same time."""

    def __init__(self, settings: Settings, database: Database, host: str) -> None:
        self._database = database
        self._host = host
        self._commands = Commands(spawn)
        self._folders = Folders(settings.environments_folder)
        uv = Uv(settings, self._commands)
        self._catalogue = Catalogue(uv, database, self._folders, source_builds=settings.allow_source_builds)
        self._builder = Builder(uv, database, self._folders, source_builds=settings.allow_source_builds)
        self._budget = Budget(self._folders, settings.disk_budget_gb * 1e9, uv.own_cache)
        self._reported: set[tuple[int, str, int]] = set()

    def describe(self, wanted: Wanted) -> Contents:
        """Needs no build. Asks the index the first time; looks at an adopted interpreter every time."""
        layers = self._catalogue.layers(wanted, afresh=True)
        self._report_built(wanted, layers)
        base, overlay = layers.base, layers.overlay
        reported = {"torch": str(base.torch)} if isinstance(base, Inspection) else {}
        return Contents(
            python=base.python,
            packages=base.packages | reported | (overlay.packages if overlay else {}),
            fingerprint=digest(base.fingerprint, overlay.fingerprint) if overlay else base.fingerprint,
            editable=isinstance(base, Inspection) and base.editable,
        )

    def is_described(self, wanted: Wanted) -> bool:
        """Whether `describe` will be quick, be it with an answer or a refusal."""
        try:
            with suppress(CanitraceError):
                self._catalogue.layers(wanted, quick=True)
        except NotPinnedError:
            return False
        return True

    def is_built(self, wanted: Wanted) -> bool:
        try:
            plans = self._catalogue.layers(wanted, quick=True).plans
        except (NotPinnedError, CanitraceError):
            return False
        return all(self._folders.marker(plan.folder_name) for plan in plans)

    def build(self, wanted: Wanted, may_evict: bool = True) -> bool:
        """False, with nothing evicted, if there is no room without an eviction and `may_evict` is False."""
        layers = self._catalogue.layers(wanted)
        for plan in layers.plans:
            if self._folders.marker(plan.folder_name) is None:
                progress = Progress(self._database, self._host, wanted.environment_id, plan)
                try:
                    with os_errors_named(f"install {plan.title}"):
                        if not self._build_folder(plan, layers, progress, may_evict):
                            return False
                except CanitraceError as error:
                    progress.failed(str(error))
                    raise
        self._report_built(wanted, layers)
        return True

    @contextmanager
    def use(self, wanted: Wanted) -> Iterator[Interpreter]:
        """No process evicts it until the block ends. An adopted one is taken as it was last described."""
        try:
            layers = self._catalogue.layers(wanted, quick=True)
        except NotPinnedError:
            raise NotBuiltError("The environment has not been built on this worker.") from None
        with ExitStack() as held:
            markers = [self._hold(plan, held) for plan in layers.plans]
            self._report_built(wanted, layers)
            adopted_paths = layers.base.read_paths if isinstance(layers.base, Inspection) else ()
            builds = [(marker.plan.fingerprint, marker.built_at_ns) for marker in markers]
            yield Interpreter(
                python=layers.python,
                identity=digest(str(layers.python), layers.base.fingerprint, builds),
                read_paths=(*adopted_paths, *(path for marker in markers for path in marker.read_paths)),
                overlay=self._folders.root / layers.overlay.folder_name if layers.overlay else None,
            )

    def lacking(self) -> list[int]:
        """The adopted environments whose interpreter is not on this machine."""
        adopted = sa.select(Environment).where(Environment.interpreter.is_not(None)).order_by(Environment.id)
        with self._database.read() as session:
            environments = session.scalars(adopted).all()
        return [each.id for each in environments if not interpreters.is_present(str(each.interpreter))]

    def sync(self) -> None:
        """Makes this host's installations match its disk, and deletes the idle folders of removed environments."""
        with os_errors_named("tidy the environments"):
            with self._folders.lock(_BUILD_LOCK, fcntl.LOCK_EX | fcntl.LOCK_NB) as nobody_builds:
                if nobody_builds:
                    self._tidy()
            markers = self._folders.markers()
        forget_missing(self._database, self._host, markers.keys())
        for environment_id, name in self._pinned_folders():
            if name in markers:
                self._report(environment_id, markers[name].plan, markers[name])

    def cancel(self) -> None:
        """For shutdown: ends running builds at once, and refuses new ones."""
        self._commands.cancel()

    def _build_folder(self, plan: Plan, layers: Layers, progress: Progress, may_evict: bool) -> bool:
        name, keep = plan.folder_name, [each.folder_name for each in layers.plans]
        with self._alone(_BUILD_LOCK):
            if self._folders.marker(name):
                return True
            if not may_evict and self._budget.would_evict_for(plan, keep):
                return False
            with self._evictions_recorded():
                self._budget.make_room_for(plan, keep)
            if plan.extras and not layers.python.exists():
                raise NotBuiltError(f"Cannot install {plan.title}: its environment is no longer on this worker.")
            progress.expect(self._budget.missing_wheels(plan))
            try:
                with self._alone(name):
                    marker = self._builder.build(plan, layers.python if plan.extras else None, progress)
            except UnavailableError as error:
                # Otherwise the wheels that did arrive stay, to spare the next attempt their download.
                if "disk is full" in str(error):
                    self._budget.sweep_cache()
                raise
            progress.ready(marker.size_bytes)
            if may_evict:
                with self._evictions_recorded():
                    self._budget.trim(keep)
        return True

    @contextmanager
    def _evictions_recorded(self) -> Iterator[None]:
        try:
            yield
        finally:
            forget_missing(self._database, self._host, self._folders.markers().keys())

    @contextmanager
    def _alone(self, lock: str) -> Iterator[None]:
        """Polls, because a blocking wait could not be cancelled."""
        while True:
            with self._folders.lock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB) as held:
                if held:
                    yield
                    return
            self._commands.pause()

    def _hold(self, plan: Plan, held: ExitStack) -> Marker:
        name = plan.folder_name
        marker = self._folders.marker(name)
        if marker is not None:
            with os_errors_named(f"use {plan.title}"):
                held.enter_context(self._folders.lock(name, fcntl.LOCK_SH))
            # It may have been evicted while we waited for the lock.
            marker = self._folders.marker(name)
        if marker is None:
            raise NotBuiltError(f"{plan.title} is not built on this worker.")
        self._folders.mark_used(name)
        held.callback(self._folders.mark_used, name)
        return marker

    def _report_built(self, wanted: Wanted, layers: Layers) -> None:
        """A process with another database may have built it, and then ours has no row for it."""
        for plan in layers.plans:
            if marker := self._folders.marker(plan.folder_name):
                self._report(wanted.environment_id, plan, marker)

    def _report(self, environment_id: int, plan: Plan, marker: Marker) -> None:
        key = (environment_id, plan.folder_name, marker.built_at_ns)
        if key not in self._reported:
            Progress(self._database, self._host, environment_id, plan).ready(marker.size_bytes)
            self._reported.add(key)

    def _pinned_folders(self) -> list[tuple[int, str]]:
        with self._database.read() as session:
            pins = session.scalars(sa.select(Pin).where(Pin.variant.startswith(f"{PLATFORM}/"))).all()
        bases = [pin for pin in pins if "torch" in pin.packages]
        return [(pin.environment_id, Plan(pin.python, pin.packages).folder_name) for pin in bases]

    def _tidy(self) -> None:
        """Under the build lock, so a row that says "building", or a folder with no marker, is a killed process's."""
        here = Installation.host == self._host
        with self._database.write() as session:
            session.execute(sa.delete(Installation).where(here, Installation.state != InstallationState.READY))
            rows = session.execute(sa.select(Installation.folder, Environment.removed).join(Environment).where(here))
            uses = rows.all()
        wanted = {name for name, removed in uses if not removed} | {name for _, name in self._pinned_folders()}
        removed = {name for name, _ in uses} - wanted
        for name in self._folders.names():
            if name in removed:
                self._budget.evict(name)
            elif self._folders.marker(name) is None:
                self._folders.delete_if_idle(name)
