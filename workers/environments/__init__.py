"""The environments of one machine: described, built, held while in use, and evicted."""

import fcntl
import math
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

import sqlalchemy as sa

from canitrace.app.errors import CanitraceError
from canitrace.app.services.environments import interpreters
from canitrace.app.services.environments.commands import Commands
from canitrace.app.services.environments.interpreters import Inspection
from canitrace.app.services.environments.uv import Uv, os_errors_named
from canitrace.app.settings import Settings
from canitrace.app.store.database import Database
from canitrace.app.store.tables.environments import Environment
from canitrace.workers.children import spawn
from canitrace.workers.environments.builds import NoSuitableBuildError
from canitrace.workers.environments.catalogue import Catalogue, Layers, NotPinnedError
from canitrace.workers.environments.folders import Folders, Marker, Plan, digest
from canitrace.workers.environments.installations import NotBuiltError, Stock
from canitrace.workers.environments.progress import Progress, forget_missing
from canitrace.workers.interpreter import Contents, Interpreter, Wanted

__all__ = ["Environments", "NoSuitableBuildError", "NotBuiltError"]


class Environments:
    """Safe to share between threads. Other processes may use the same folder at the same time."""

    def __init__(self, settings: Settings, database: Database, host: str, *, for_one_job: bool = False) -> None:
        """With `for_one_job`, the look that its submission takes at an adopted interpreter counts as ours."""
        asked_at = time.monotonic() if for_one_job else math.inf
        self._database = database
        self._host = host
        self.commands = Commands(spawn)
        self._folders = Folders(settings.environments_folder)
        uv = Uv(settings, self.commands)
        self._catalogue = Catalogue(
            uv, database, self._folders, source_builds=settings.allow_source_builds, asked_at=asked_at
        )
        self._stock = Stock(settings, database, host, uv, self._folders)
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
            installed=base.packages | reported,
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
                        if not self._stock.add(plan, layers, progress, may_evict):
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
            self._stock.tidy()
            markers = self._folders.markers()
        forget_missing(self._database, self._host, markers.keys())
        for environment_id, name in self._stock.pinned_folders():
            if name in markers:
                self._report(environment_id, markers[name].plan, markers[name])

    def cancel(self) -> None:
        """For shutdown: ends running builds at once, and refuses new ones."""
        self.commands.cancel()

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
