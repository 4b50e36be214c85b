"""How a cell and a version are named, on pages, in the terminal and in reports."""

from canitrace.probe.contract import Caveat, Device, Location, Scenario


def way_of(backend: str, scenario: Scenario | None, device: Device | None = None) -> str:
    """Such as `export` or `export (train, cuda)`."""
    unusual = [str(each) for each in (scenario, device) if each not in (None, Scenario.DEFAULT, Device.CPU)]
    return f"{backend} ({', '.join(unusual)})" if unusual else backend


def without_build(version: str | None) -> str:
    """`2.8.0` for `2.8.0+cpu`."""
    return (version or "").partition("+")[0]


def caveat_line(caveat: Caveat) -> str:
    return f"{caveat.kind}: {caveat.text}"


def where(location: Location) -> str:
    return location.place or f"{location.file}:{location.line}"


def call_of(function: str, options: str, location: Location | None) -> str:
    """A capture that a script made itself."""
    return f"{function}({options})" + (f" at {where(location)}" if location else "")
