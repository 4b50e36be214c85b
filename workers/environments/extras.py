"""Chooses the packages that a model's extra requirements add to an environment."""

import tempfile
import zipfile
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from email.parser import BytesHeaderParser
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.version import InvalidVersion, Version
from sqlalchemy.exc import NoResultFound

from canitrace.app.errors import BadInputError, NotFoundError, UnavailableError
from canitrace.app.rules.companions import BUILT_AGAINST_TORCH, companions, preferred_extras
from canitrace.app.rules.requirements import PrivateWheel, parse_requirement, private_wheel
from canitrace.app.rules.uv_messages import NoSolutionError
from canitrace.app.services.environments.uv import Uv, channel_of, os_errors_named
from canitrace.app.store import blobs
from canitrace.app.store.database import Database
from canitrace.workers.environments.folders import PLATFORM, Plan
from canitrace.workers.environments.pinning import plan_of, resolver_options, torch_constraints

_RECORDED = ("METADATA", "WHEEL", "RECORD")
_MAX_METADATA_BYTES = 2**20


@dataclass(frozen=True)
class Base:
    """The environment that the extras go beside."""

    python: str
    packages: dict[str, str]
    # What an adopted interpreter's torch and transformers require. None for a managed one, whose index knows.
    needs: Mapping[str, list[str]] | None = None


def already_met(base: Base, extras: tuple[str, ...]) -> bool:
    return not any(private_wheel(text) for text in extras) and all(
        _meets(base, parse_requirement(text)) for text in extras
    )


def pin_extras(uv: Uv, database: Database, base: Base, extras: tuple[str, ...], *, source_builds: bool) -> Plan:
    """Keeps the base's versions wherever it can, and torch always. The plan holds only what differs."""
    asked = Plan(base.python, {}, extras=extras)
    task = f"add {asked.title} to torch {base.packages['torch']}"
    torch = Version(base.packages["torch"])
    named = [parse_requirement(text) for text in extras if not private_wheel(text)]
    replaced = {each.name for each in named if not _meets(base, each)} | {each.name for each in asked.private_wheels}
    if "torch" in replaced and not any(each.name == "torch" and each.extras for each in named):
        raise BadInputError(f"Cannot {task}: a model's requirements may not replace an environment's torch.")

    # What may not be on any index, such as a build from source, is shown to uv as an empty wheel of that version.
    maybe_local = ("torch", *BUILT_AGAINST_TORCH, *(() if base.needs is None else ("transformers",)))
    held = [name for name in maybe_local if name in base.packages and (name == "torch" or name not in replaced)]
    lines = [str(each) for each in named]
    if base.needs is None and "transformers" not in replaced:
        lines.append(f"transformers=={base.packages['transformers']}")
    constraints = torch_constraints(torch)
    if base.needs is None:
        constraints += companions(torch).required
    else:
        constraints += [limit for name in held for limit in _limits(base, base.needs.get(name, []))]

    installed = {name: version for name, version in base.packages.items() if _is_version(version)}
    with os_errors_named(task), tempfile.TemporaryDirectory(prefix="canitrace-") as folder:
        wheels = [_empty_wheel(Path(folder), name, base.packages[name]) for name in held]
        wheels += [write_private_wheel(database, wheel, Path(folder)) for wheel in asked.private_wheels]
        try:
            found = uv.compile(
                task,
                lines + [wheel.as_uri() for wheel in wheels],
                resolver_options(base.python, source_builds=source_builds),
                constraints=constraints,
                preferred=preferred_extras(torch) | installed,
                links=uv.torch_links(channel_of(torch), companions=True),
            )
        except NoSolutionError as error:
            # uv sees only the empty wheel, and so would claim that other releases of torch do not exist.
            reason = str(error).replace("there is no version of torch", "this environment does not have torch")
            raise NoSolutionError(reason) from error
    private = {wheel.name for wheel in asked.private_wheels}
    added = [
        each
        for each in found
        if each.name in private or (each.name not in held and each.version != base.packages.get(each.name))
    ]
    plan = plan_of(added, base.python, extras=extras)
    _check_builds_match(task, torch, plan)
    return plan


def write_private_wheel(database: Database, wheel: PrivateWheel, folder: Path) -> Path:
    try:
        with database.read() as session:
            content = blobs.get(session, wheel.digest)
    except NoResultFound as error:
        raise NotFoundError(f"The wheel {wheel.filename} is not stored here. Upload it again.") from error
    path = folder / wheel.filename
    path.write_bytes(content)
    try:
        with zipfile.ZipFile(path) as archive:
            names = [name for name in archive.namelist() if name.endswith(".dist-info/METADATA")]
            with archive.open(min(names, key=lambda name: name.count("/"))) as file:
                metadata = file.read(_MAX_METADATA_BYTES)
        needs = [Requirement(text) for text in BytesHeaderParser().parsebytes(metadata).get_all("Requires-Dist", [])]
    except (zipfile.BadZipFile, ValueError, RuntimeError) as error:
        raise BadInputError(f"{wheel.filename} is not a wheel: it is no zip file with valid metadata.") from error
    if by_url := [each.name for each in needs if each.url]:
        raise BadInputError(f"{wheel.filename} requires {by_url[0]} from a URL, which is not accepted.")
    return path


def _meets(base: Base, requirement: Requirement) -> bool:
    pythons = {"python_version": base.python, "python_full_version": f"{base.python}.0"}
    with suppress(ValueError, KeyError):
        if requirement.marker and not requirement.marker.evaluate(pythons):
            return True
    version = base.packages.get(requirement.name)
    if version is None or requirement.extras or not _is_version(version):
        return False
    return requirement.specifier.contains(version, prereleases=True)


def _limits(base: Base, needs: list[str]) -> list[str]:
    """The version limits that the base really keeps to. conda's packages do not always keep to their metadata."""
    limits = []
    for text in needs:
        with suppress(BadInputError, InvalidRequirement):
            requirement = parse_requirement(text)
            if requirement.marker is None and _meets(base, requirement):
                limits.append(str(requirement))
    return limits


def _is_version(text: str) -> bool:
    try:
        return bool(Version(text))
    except InvalidVersion:
        return False


def _empty_wheel(folder: Path, name: str, version: str) -> Path:
    stem = f"{name}-{Version(version)}"
    path = folder / f"{stem}-py3-none-any.whl"
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr(f"{stem}.dist-info/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n")
        archive.writestr(f"{stem}.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        archive.writestr(f"{stem}.dist-info/RECORD", "".join(f"{stem}.dist-info/{each},,\n" for each in _RECORDED))
    return path


def _check_builds_match(task: str, torch: Version, plan: Plan) -> None:
    """The default index has CUDA builds for this platform, and their operators do not load beside a CPU torch."""
    from_an_index = plan.packages.keys() - {wheel.name for wheel in plan.private_wheels}
    for name in sorted(from_an_index.intersection(BUILT_AGAINST_TORCH)):
        if PLATFORM == "linux-x86_64" and torch.local == "cpu" and Version(plan.packages[name]).local != "cpu":
            raise UnavailableError(
                f"Cannot {task}: it needs a CPU build of {name}, and PyTorch's own index does not answer with one."
            )
