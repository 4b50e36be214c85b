"""The variables that uv runs with. uv reads its own index settings; pip's are translated for it here."""

import configparser
import os
import sys
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

# These are meant for the user's own project, and would change what we install or where.
_NOT_FOR_US = (
    "CANITRACE_",
    "CONDA_PREFIX",
    "PYTHONHOME",
    "PYTHONPATH",
    "RUST_LOG",
    "UV_BUILD_CONSTRAINT",
    "UV_COMPILE_BYTECODE",
    "UV_CONSTRAINT",
    "UV_NO_PROGRESS",
    "UV_OVERRIDE",
    "UV_PRERELEASE",
    "UV_PROJECT",
    "UV_REQUIRE_HASHES",
    "UV_RESOLUTION",
    "UV_SYSTEM_PYTHON",
    "UV_TORCH_BACKEND",
    "UV_VENV_",
    "UV_WORKING_DIR",
    "VIRTUAL_ENV",
)
_UV_INDEX_VARIABLES = ("UV_DEFAULT_INDEX", "UV_INDEX_URL", "UV_INDEX", "UV_EXTRA_INDEX_URL")
_UV_INDEX_KEYS = ("index", "index-url", "extra-index-url", "no-index")
_YES = ("1", "true", "yes", "on", "y", "t")


def uv_environment(given: Mapping[str, str]) -> dict[str, str]:
    """Where uv and pip both have a setting, uv's wins. URLs travel in variables, which `ps` does not show."""
    variables = {name: value for name, value in given.items() if value and not name.startswith(_NOT_FOR_US)}
    for name in ("UV_PYTHON", "UV_EXCLUDE"):
        variables.pop(name, None)
    pip = _pip_settings(given)
    translated = {
        "SSL_CERT_FILE": pip.get("cert") or given.get("REQUESTS_CA_BUNDLE"),
        "SSL_CLIENT_CERT": pip.get("client-cert"),
        "UV_INSECURE_HOST": " ".join(pip.get("trusted-host", "").split()),
        "UV_KEYRING_PROVIDER": "subprocess" if pip.get("keyring-provider") == "subprocess" else None,
    }
    if not any(name.upper() in ("HTTPS_PROXY", "HTTP_PROXY", "ALL_PROXY") for name in variables):
        translated |= {"HTTPS_PROXY": pip.get("proxy"), "HTTP_PROXY": pip.get("proxy")}
    if not _uv_has_indexes(given):
        extra = " ".join(_usable(pip.get("extra-index-url", "").split()))
        translated |= {
            "UV_DEFAULT_INDEX": pip.get("index-url"),
            "UV_EXTRA_INDEX_URL": extra,
            # pip takes the best version from all its indexes, where uv stops at the first that has the name.
            "UV_INDEX_STRATEGY": extra and "unsafe-best-match",
        }
    links = _usable([*given.get("UV_FIND_LINKS", "").split(","), *pip.get("find-links", "").split()])
    merged = translated | variables | {"UV_FIND_LINKS": ",".join(links)}
    return {name: value for name, value in merged.items() if value}


def forbids_indexes(given: Mapping[str, str]) -> bool:
    """Whether the user installs from find-links alone."""
    if _uv_has_indexes(given):
        return any(table.get("no-index") for table in _uv_tables(given))
    return _pip_settings(given).get("no-index", "").lower() in _YES


def _usable(locations: list[str]) -> Iterator[str]:
    """pip passes over a local folder that is missing, where uv would stop."""
    for location in dict.fromkeys(filter(None, map(str.strip, locations))):
        if location.startswith(("http://", "https://")):
            yield location
            continue
        path = Path(unquote(urlsplit(location).path) if location.startswith("file:") else location)
        with suppress(OSError, RuntimeError):
            yield path.expanduser().resolve(strict=True).as_uri()


def _config_folders(given: Mapping[str, str]) -> tuple[list[Path], Path, Path]:
    """The system's folders of settings, the user's, and the user's home."""
    home = Path(given.get("HOME") or "/nonexistent")
    system = [Path(folder) for folder in (given.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(":")]
    return system, Path(given.get("XDG_CONFIG_HOME") or home / ".config"), home


def _pip_settings(given: Mapping[str, str]) -> dict[str, str]:
    """In pip's own order, each overriding the last: system, user, this Python, PIP_CONFIG_FILE, variables."""
    system, user, home = _config_folders(given)
    chosen = given.get("PIP_CONFIG_FILE")
    files = [*(folder / "pip/pip.conf" for folder in system), Path("/etc/pip.conf")]
    files += [Path("/Library/Application Support/pip/pip.conf")]
    if not (chosen and Path(chosen).exists()):
        files += [home / ".pip/pip.conf", user / "pip/pip.conf", home / "Library/Application Support/pip/pip.conf"]
    files += [Path(sys.prefix, "pip.conf"), *([Path(chosen)] if chosen else [])]

    sections: dict[str, dict[str, str]] = {"global": {}, "install": {}}
    for file in files if chosen != os.devnull else []:
        parser = configparser.RawConfigParser(strict=False)
        with suppress(configparser.Error, UnicodeError):
            parser.read(file, encoding="utf-8-sig")
        for name in sections.keys() & parser.sections():
            sections[name] |= {key.replace("_", "-"): value.strip() for key, value in parser.items(name)}
    variables = {name[4:].lower().replace("_", "-"): given[name] for name in given if name.startswith("PIP_")}
    return sections["global"] | sections["install"] | {key: value for key, value in variables.items() if value}


def _uv_has_indexes(given: Mapping[str, str]) -> bool:
    in_files = any(table.get(key) for table in _uv_tables(given) for key in _UV_INDEX_KEYS)
    return in_files or any(given.get(name) for name in _UV_INDEX_VARIABLES)


def _uv_tables(given: Mapping[str, str]) -> list[dict[str, Any]]:
    system, user, _ = _config_folders(given)
    files = [folder / "uv/uv.toml" for folder in (*system, Path("/etc"), user)]
    if chosen := given.get("UV_CONFIG_FILE"):
        files = [Path(chosen)]
    elif given.get("UV_NO_CONFIG", "").lower() in _YES:
        files = []
    tables = []
    for file in files:
        # uv itself reports a file that it cannot parse.
        with suppress(OSError, ValueError):
            table = tomllib.loads(file.read_text(encoding="utf-8-sig"))
            tables += [table, table.get("pip", {})]
    return tables
