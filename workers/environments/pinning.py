"""Chooses the Python and the exact packages of a managed environment for this platform."""

import json
import os
import sys
import sysconfig
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from canitrace.app.errors import BadInputError, NotFoundError, UnavailableError
from canitrace.app.rules.companions import companions, suitable_pythons
from canitrace.app.rules.requirements import requirement_name
from canitrace.app.rules.uv_messages import NoSolutionError
from canitrace.app.services.environments.releases import newest_first, pythons_of
from canitrace.app.services.environments.uv import Resolved, Uv, channel_of
from canitrace.app.store.tables.environments import Environment
from canitrace.probe.contract import Device
from canitrace.workers.environments.builds import CudaNeeds, completed, resolve_for_gpu
from canitrace.workers.environments.folders import PLATFORM, Plan, digest


def request_of(environment: Environment, needs: CudaNeeds | None) -> str:
    """Everything that decides a pin, but for the day on which it is made. `needs` is None for a CPU."""
    suited = companions(Version(str(environment.torch)))
    device = (Device.CUDA, needs.key) if needs else (Device.CPU, None)
    return digest(PLATFORM, *device, environment.requirements, suited.required, suited.optional)


def pin_environment(uv: Uv, environment: Environment, needs: CudaNeeds | None, *, source_builds: bool) -> Plan:
    torch = Version(str(environment.torch))
    with_companions = len(set(map(requirement_name, environment.requirements))) > 2 or torch.is_devrelease
    resolve = partial(_resolve, uv, environment, source_builds=source_builds)
    if needs is None:
        python, found = resolve(f"torch=={torch}", _links_for_cpu(uv, torch, companions=with_companions))
    else:
        python, found = resolve_for_gpu(uv, torch, needs, resolve, companions=with_companions)
        found = completed(uv, python, found)
    return plan_of(found, python, request=request_of(environment, needs))


def _resolve(
    uv: Uv, environment: Environment, build: str, links: Sequence[str], *, source_builds: bool
) -> tuple[str, list[Resolved]]:
    torch = Version(str(environment.torch))
    task = f"install torch {torch} with transformers {environment.transformers}"
    named = {requirement_name(text) for text in environment.requirements}
    suited = companions(torch)
    required = [*environment.requirements, *suited.required, build]
    optional = [text for text in suited.optional if requirement_name(text) not in named]

    def resolve(python: str, requirements: Sequence[str]) -> list[Resolved]:
        options = resolver_options(python, source_builds=source_builds)
        return uv.compile(task, requirements, options, constraints=torch_constraints(torch), links=links)

    failures = []
    for python in installed_first(uv, _pythons_for(uv, torch, links)):
        try:
            with suppress(NoSolutionError):
                return python, resolve(python, required + optional)
            found = resolve(python, required)
        except NoSolutionError as error:
            failures.append(error)
            continue
        for text in optional:
            # The version that suits this torch, or else any version, or else none.
            for attempt in dict.fromkeys([text, requirement_name(text)]):
                with suppress(NoSolutionError):
                    found = resolve(python, [*required, attempt])
                    required.append(attempt)
                    break
        return python, found
    raise failures[0]


def resolver_options(python: str, *, source_builds: bool) -> list[str]:
    return [f"--python-version={python}", *build_options(source_builds=source_builds)]


def build_options(*, source_builds: bool) -> list[str]:
    return ["--only-binary=torch"] if source_builds else ["--no-build"]


def torch_constraints(torch: Version) -> list[str]:
    """The first releases of these two accept any torch, so a resolver would fall back on them and call it a match."""
    # Naming a pre-release also lets uv take their nightly builds.
    suffix = ".dev0" if torch.is_devrelease else ""
    # So does torchaudio 2.11.0, which loads beside no older one.
    newest_audio = f",<{torch.major}.{torch.minor + 1}" if torch.release < (2, 11) else ""
    return [f"torchvision>=0.16{suffix}", f"torchaudio>=2.1{suffix}{newest_audio}"]


def plan_of(found: Sequence[Resolved], python: str, *, request: str = "", extras: tuple[str, ...] = ()) -> Plan:
    sizes = {
        each.name: max((size for name, size in each.wheels.items() if python in pythons_of(name)), default=0)
        for each in found
    }
    return Plan(python, {each.name: each.version for each in found}, sizes, extras, request)


def _pythons_for(uv: Uv, torch: Version, links: Sequence[str]) -> list[str]:
    release = next(newest_first(uv, "torch", SpecifierSet(f"=={torch}"), links), None)
    if release is None:
        raise NotFoundError(f"There is no torch {torch} on this worker's package index.")
    pythons = suitable_pythons(torch, release.pythons)
    if not pythons:
        raise BadInputError(f"torch {torch} has no wheel for this platform ({sysconfig.get_platform()}).")
    return pythons


def _links_for_cpu(uv: Uv, torch: Version, *, companions: bool) -> list[str]:
    """CPU builds and nightly ones are on PyTorch's own index. For a release, the default one can stand in."""
    links = uv.torch_links(channel_of(torch) if torch.local or torch.is_devrelease else "cpu", companions=companions)
    if torch.is_devrelease and not links:
        raise UnavailableError(f"Cannot install torch {torch}: PyTorch's own index does not answer with that build.")
    return links


OWN_VERSION = f"{sys.version_info.major}.{sys.version_info.minor}"


def installed_first(uv: Uv, versions: Sequence[str]) -> Iterator[str]:
    if OWN_VERSION in versions:
        yield OWN_VERSION
    installed = _installed(uv)
    yield from sorted((each for each in versions if each != OWN_VERSION), key=lambda each: each not in installed)


def python_request(uv: Uv, version: str) -> str:
    """What to give uv as --python: a path if we know one, or else the version, for it to download."""
    return sys.executable if version == OWN_VERSION else _installed(uv).get(version, version)


def _installed(uv: Uv) -> dict[str, str]:
    # pyenv's shims run only the version that is selected, so its real folders are searched in their place.
    pyenv = Path(os.environ.get("PYENV_ROOT") or f"{os.environ.get('HOME')}/.pyenv")
    folders = [str(folder) for folder in sorted(pyenv.glob("versions/3.*/bin"))]
    folders += [folder for folder in os.environ.get("PATH", "").split(os.pathsep) if Path(folder) != pyenv / "shims"]
    listing = uv.run(
        "look for a Python",
        ["python", "list", "--only-installed", "--output-format=json"],
        variables={"PATH": os.pathsep.join(folders)},
    )
    return {
        f"{each['version_parts']['major']}.{each['version_parts']['minor']}": str(Path("/", each["path"]))
        for each in reversed(json.loads(listing))
        if each["implementation"] == "cpython" and each["variant"] == "default"
    }
