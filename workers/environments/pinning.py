"""Chooses the exact packages of a managed environment for this platform."""

import os
import re
import sysconfig
from collections.abc import Sequence
from contextlib import suppress

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from app.errors import BadInputError, NotFoundError, UnavailableError
from app.rules.companions import companions, suitable_pythons
from app.rules.requirements import requirement_name
from app.rules.uv_messages import NoSolutionError
from app.services.environments.releases import newest_first, pythons_of
from app.services.environments.uv import Resolved, Uv, channel_of
from app.store.tables.environments import Environment
from probe.contract import Device
from workers.environments.plans import PLATFORM, Plan, digest
from workers.environments.pythons import installed_first

_CUDA_CHANNELS_TO_TRY = 5


def request_of(environment: Environment, device: Device) -> str:
    """Everything that decides a pin, but for the day on which it is made."""
    suited = companions(Version(str(environment.torch)))
    return digest(PLATFORM, device, _cuda_channel(device), environment.requirements, suited.required, suited.optional)


def pin_environment(uv: Uv, environment: Environment, device: Device, *, source_builds: bool) -> Plan:
    torch = Version(str(environment.torch))
    task = f"install torch {torch} with transformers {environment.transformers}"
    named = {requirement_name(text) for text in environment.requirements}
    suited = companions(torch)
    required = [*environment.requirements, *suited.required]
    optional = [text for text in suited.optional if requirement_name(text) not in named]
    if device is Device.CUDA and torch.local is None:
        required.append(f"torch!={torch}+cpu")
    links = _torch_links(uv, torch, device, companions=len(named) > 2 or torch.is_devrelease)

    def resolve(python: str, requirements: Sequence[str]) -> list[Resolved]:
        options = resolver_options(python, source_builds=source_builds)
        return uv.compile(task, requirements, options, constraints=torch_constraints(torch), links=links)

    failures = []
    for python in installed_first(uv, _pythons_for(uv, torch, links)):
        try:
            with suppress(NoSolutionError):
                return plan_of(resolve(python, required + optional), python, request=request_of(environment, device))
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
        return plan_of(found, python, request=request_of(environment, device))
    raise failures[0]


def resolver_options(python: str, *, source_builds: bool) -> list[str]:
    return [f"--python-version={python}", *build_options(source_builds=source_builds)]


def build_options(*, source_builds: bool) -> list[str]:
    return ["--only-binary=torch"] if source_builds else ["--no-build"]


def torch_constraints(torch: Version) -> list[str]:
    """The first releases of these two accept any torch, so a resolver would fall back on them and call it a match."""
    # Naming a pre-release also lets uv take their nightly builds.
    suffix = ".dev0" if torch.is_devrelease else ""
    return [f"torchvision>=0.16{suffix}", f"torchaudio>=2.1{suffix}"]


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


def _torch_links(uv: Uv, torch: Version, device: Device, *, companions: bool) -> list[str]:
    """The default index has the CUDA builds of releases. CPU builds and nightly ones are on PyTorch's own."""
    chosen = _cuda_channel(device)
    if torch.local or (device is Device.CPU and torch.is_devrelease):
        channels = [channel_of(torch)]
    elif torch.is_devrelease:
        channels = [f"nightly/{each}" for each in ([chosen] if chosen else uv.cuda_channels()[:_CUDA_CHANNELS_TO_TRY])]
    else:
        channels = ["cpu" if device is Device.CPU else chosen]
    for channel in channels:
        links = uv.torch_links(channel, companions=companions)
        if links and (len(channels) == 1 or any(newest_first(uv, "torch", SpecifierSet(f"=={torch}"), links))):
            return links
    if torch.is_devrelease:
        raise UnavailableError(f"Cannot install torch {torch}: PyTorch's own index does not answer with that build.")
    return []


def _cuda_channel(device: Device) -> str | None:
    """The build that the user has told uv to take, usually because their driver is too old for the default one."""
    chosen = os.environ.get("UV_TORCH_BACKEND", "")
    return chosen if device is Device.CUDA and re.fullmatch(r"cu\d+", chosen) else None
