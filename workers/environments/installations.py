"""Changes which environments are on this disk: makes room for one, fills its folder, and deletes those not wanted."""

import fcntl
import os
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import sqlalchemy as sa
from packaging.version import Version

from canitrace.app.errors import DiskFullError, UnavailableError
from canitrace.app.rules.uv_messages import uv_failure
from canitrace.app.services.environments import interpreters
from canitrace.app.services.environments.uv import Uv, channel_of
from canitrace.app.settings import Settings
from canitrace.app.store.database import Database
from canitrace.app.store.tables.environments import Environment, Installation, InstallationState, Pin
from canitrace.workers.environments.budget import Budget
from canitrace.workers.environments.catalogue import Layers
from canitrace.workers.environments.extras import write_private_wheel
from canitrace.workers.environments.folders import PLATFORM, Folders, Marker, Plan, disk_usage
from canitrace.workers.environments.pinning import build_options, python_request
from canitrace.workers.environments.progress import Progress, forget_missing
from canitrace.workers.kernels.cache import KernelCache

_BYTECODE_SCRIPT = Path(__file__).with_name("bytecode_script.py")
_MAX_COMPILERS = 8


class Installer:
    def __init__(self, uv: Uv, database: Database, folders: Folders, *, source_builds: bool) -> None:
        self._uv = uv
        self._database = database
        self._folders = folders
        self._source_builds = source_builds

    def install(self, plan: Plan, base_python: Path | None, progress: Progress) -> Marker:
        """An overlay is built for `base_python`. The caller holds the folder's lock."""
        folder = self._folders.root / plan.folder_name
        self._folders.delete(plan.folder_name)
        try:
            python = base_python or self._create_venv(plan, folder)
            self._add_packages(plan, python, folder, progress)
            progress.say(f"Compiling the Python files of {plan.title}")
            self._compile(plan, python)
            read_paths = [folder] if plan.extras else interpreters.inspect(python, self._uv.commands).read_paths
            marker = Marker(
                plan=plan, size_bytes=disk_usage(folder), read_paths=list(read_paths), built_at_ns=time.time_ns()
            )
            self._folders.mark_whole(marker)
        except BaseException:
            self._folders.delete(plan.folder_name)
            raise
        return marker

    def _create_venv(self, plan: Plan, folder: Path) -> Path:
        python = python_request(self._uv, plan.python)
        task = f"create an environment for {plan.title}"
        try:
            self._uv.run(task, ["venv", "--no-project", f"--python={python}", str(folder)])
        except UnavailableError as error:
            if python != plan.python or isinstance(error, DiskFullError):
                raise
            raise UnavailableError(
                f"Cannot {task}: it needs Python {plan.python}, which is not on this machine and which uv could not "
                "download. Install it, and try again."
            ) from error
        return folder / "bin/python"

    def _add_packages(self, plan: Plan, python: Path, folder: Path, progress: Progress) -> None:
        family = [plan.packages[name] for name in ("torch", "torchvision", "torchaudio") if name in plan.packages]
        channel = next(filter(None, (channel_of(Version(version)) for version in family)), None)
        links = self._uv.torch_links(channel, companions=len(family) > 1 or bool(plan.extras) or "/" in str(channel))
        private = {wheel.name for wheel in plan.private_wheels}
        # Plain == would also take a build such as +cpu, were one within reach.
        lines = [f"{name}==={version}" for name, version in plan.packages.items() if name not in private]
        with tempfile.TemporaryDirectory(prefix="canitrace-") as scratch:
            wheels = [write_private_wheel(self._database, wheel, Path(scratch)) for wheel in plan.private_wheels]
            pinned = Path(scratch, "pinned.txt")
            pinned.write_text("\n".join(lines + [wheel.as_uri() for wheel in wheels]))
            arguments = ["pip", "install", f"--python={python}", "--no-deps", f"--requirements={pinned}"]
            arguments += build_options(source_builds=self._source_builds)
            arguments += [f"--target={folder}"] if plan.extras else []
            self._uv.run(f"install {plan.title}", arguments, links=links, on_line=progress.follow_uv)

    def _compile(self, plan: Plan, python: Path) -> None:
        others = [marker.plan for marker in self._folders.markers().values() if marker.plan.python == plan.python]
        folders = [str(self._modules_of(each)) for each in (plan, *others)]
        shares = min(os.cpu_count() or 1, _MAX_COMPILERS)

        def compile_share(share: int) -> None:
            command = [str(python), "-I", "-S", "-B", str(_BYTECODE_SCRIPT), str(share), str(shares), *folders]
            finished = self._uv.commands.run(command, environment={})
            if finished.code != 0:
                raise uv_failure(f"compile {plan.title}", finished.errors.strip().rpartition("\n")[2])

        with ThreadPoolExecutor(shares) as pool:
            list(pool.map(compile_share, range(shares)))

    def _modules_of(self, plan: Plan) -> Path:
        folder = self._folders.root / plan.folder_name
        return folder if plan.extras else folder / f"lib/python{plan.python}/site-packages"


# One build at a time on a disk: the first is ready sooner, and the budget is reckoned on folders that hold still.
_BUILD_LOCK = "build"


class NotBuiltError(UnavailableError):
    """The environment was never built, or was evicted before it could be used."""


class Stock:
    def __init__(self, settings: Settings, database: Database, host: str, uv: Uv, folders: Folders) -> None:
        self._database = database
        self._host = host
        self._commands = uv.commands
        self._folders = folders
        self._installer = Installer(uv, database, folders, source_builds=settings.allow_source_builds)
        self._budget = Budget(folders, settings.disk_budget_gb * 1e9, uv.own_cache, KernelCache.of(settings))

    def add(self, plan: Plan, layers: Layers, progress: Progress, may_evict: bool) -> bool:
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
                    marker = self._installer.install(plan, layers.python if plan.extras else None, progress)
            except DiskFullError:
                # After any other fault the wheels that did arrive stay, to spare the next attempt their download.
                self._budget.sweep_cache()
                raise
            progress.ready(marker.size_bytes)
            if may_evict:
                with self._evictions_recorded():
                    self._budget.trim(keep)
            self._budget.leave_the_rest_to_kernels()
        return True

    def tidy(self) -> None:
        """Deletes what killed builds left, and the idle folders of removed environments. Not while anyone builds."""
        with self._folders.lock(_BUILD_LOCK, fcntl.LOCK_EX | fcntl.LOCK_NB) as nobody_builds:
            if nobody_builds:
                self._tidy()

    def pinned_folders(self) -> list[tuple[int, str]]:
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
        wanted = {name for name, removed in uses if not removed} | {name for _, name in self.pinned_folders()}
        removed = {name for name, _ in uses} - wanted
        for name in self._folders.names():
            if name in removed:
                self._budget.evict(name)
            elif self._folders.marker(name) is None:
                self._folders.delete_if_idle(name)
        if removed:
            self._budget.leave_the_rest_to_kernels()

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
