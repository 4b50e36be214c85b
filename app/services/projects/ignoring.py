"""git's ignore rules. They hold in a project that is no repository too, and where there is no git."""

import os
import subprocess
from contextlib import suppress
from pathlib import Path

from pathspec import GitIgnoreSpec

from canitrace.app.errors import BadInputError


class Ignoring:
    def __init__(self, root: Path) -> None:
        self._top = next((each for each in (root, *root.parents) if os.path.exists(each / ".git")), root)  # noqa: PTH110
        self._general = [(self._top, _rules_in(file)) for file in _general_files(self._top)]
        self._rules: dict[Path, list[tuple[Path, GitIgnoreSpec]]] = {}
        self._ignored_folders = {self._top: False}
        if self.ignores(root, is_folder=True):
            # The repository around it has disowned it, as one of dotfiles does, and so has no say within it.
            self._top, self._rules, self._ignored_folders = root, {}, {root: False}
            self._general = [(root, _rules_in(file)) for file in _general_files(root)[:1]]

    def ignores(self, path: Path, is_folder: bool = False) -> bool:
        if path in self._ignored_folders:
            return self._ignored_folders[path]
        answer = self.ignores(path.parent, is_folder=True) or self._matches(path, is_folder)
        if is_folder:
            self._ignored_folders[path] = answer
        return answer

    def _matches(self, path: Path, is_folder: bool) -> bool:
        for folder, rules in reversed(self._rules_for(path.parent)):
            relative = str(path).removeprefix(str(folder)).lstrip("/")
            if (answer := rules.check_file(relative + "/" * is_folder).include) is not None:
                return answer
        return False

    def _rules_for(self, folder: Path) -> list[tuple[Path, GitIgnoreSpec]]:
        if folder not in self._rules:
            above = self._general if folder == self._top else self._rules_for(folder.parent)
            own = _rules_in(folder / ".gitignore")
            self._rules[folder] = [*above, (folder, own)] if len(own) else above
        return self._rules[folder]


def patterns(lines: list[str], where: str) -> GitIgnoreSpec:
    try:
        return GitIgnoreSpec.from_lines(lines)
    except ValueError as error:
        raise BadInputError(f"{where}: {error}") from error


def _rules_in(file: Path) -> GitIgnoreSpec:
    lines = []
    with suppress(FileNotFoundError, NotADirectoryError, IsADirectoryError, PermissionError):
        for line in file.read_text(encoding="utf-8-sig", errors="replace").splitlines():
            # git passes over a pattern that it cannot read.
            with suppress(ValueError):
                GitIgnoreSpec.from_lines([line])
                lines.append(line)
    return GitIgnoreSpec.from_lines(lines)


def _general_files(top: Path) -> list[Path]:
    """The user's own, and then the repository's."""
    usual = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "git", "ignore")
    return [
        top / (_ask_git(top, "config", "--path", "core.excludesFile") or usual),
        top / (_ask_git(top, "rev-parse", "--git-path", "info/exclude") or ".git/info/exclude"),
    ]


def _ask_git(folder: Path, *arguments: str) -> str:
    with suppress(OSError):
        return os.fsdecode(subprocess.run(["git", *arguments], cwd=folder, capture_output=True).stdout).strip()
    return ""
