"""What goes with a script: which files are packed, which stay on this disk, and which a server is told of."""

import logging
import os
import posixpath
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from canitrace.app.errors import BadInputError, TooLargeError
from canitrace.app.rules import archives, outside, scripts
from canitrace.app.rules.projects import layouts, mentions
from canitrace.app.services import projects
from canitrace.app.services.projects import MARKER, Project, absolute, read_file
from canitrace.app.services.projects.ignoring import Ignoring, patterns
from canitrace.app.services.projects.listing import File, Listing, list_folder

# Of the small files that are not code, and that nobody has named.
_MOST_DATA_BYTES = 10_000_000
_MOST_DATA_FILES = 2_000
_MOST_LARGE_FILES = 200

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Place:
    """A script's, within its project."""

    script: str
    import_paths: list[str]
    runs_in_own_folder: bool


@dataclass
class Bundle:
    """By path from the project's root or, with no project, from the script's folder."""

    packed: dict[str, bytes] = field(default_factory=dict)
    in_place: dict[str, Path] = field(default_factory=dict)
    # Those of them that go to a server.
    named: list[str] = field(default_factory=list)
    # The others that a server may hear of: their names are in the repository, or in what it is sent.
    unsent: list[str] = field(default_factory=list)
    # The large files that a server is not sent, the likeliest to be needed first.
    large_unsent: list[str] = field(default_factory=list)
    # Whether there was more than can be read in place.
    cut_short: bool = False
    # Those that the code spells out. It may count on one that holds none of these files.
    folders: list[str] = field(default_factory=list)
    place: Place | None = None
    requirements: list[str] = field(default_factory=list)


class Bundler:
    """For the scripts of one command, which mostly share a project."""

    def __init__(
        self, includes: Sequence[Path], outputs: Sequence[Path], max_bytes: int, packs_named: bool = False
    ) -> None:
        self._includes = list(map(absolute, includes))
        self._outputs = set(map(absolute, outputs))
        self._max_bytes = max_bytes
        self._packs_named = packs_named
        self._listings: dict[Path, Listing] = {}
        self._ignoring: dict[Path, Ignoring] = {}

    def of_file(self, script: Path, code: str) -> Bundle:
        """`code` is its Python, as it may be a notebook or Markdown."""
        script = absolute(script)
        beside, imported = self._imported_beside(script.parent, code)
        used = (each for each in projects.around(script.parent) if each.is_used_by(script.parent, code, imported))
        if project := next(used, None):
            return self._in_project(project, script, code, beside, {})
        named = {name: file for name, file in beside.items() if not file.private} | self._included_beside(script.parent)
        beside.pop(script.name, None)
        named.pop(script.name, None)
        return self._divide(script.name, code, beside, named)

    def of_text(self, name: str, code: str, files: Mapping[str, Path], folder: Path | None) -> Bundle:
        """For a script that is no file. It stands at the root, and imports from `folder` too."""
        named = {archives.safe_path(each): _named_file(absolute(path)) for each, path in files.items()}
        project = next(projects.around(folder), None) if folder else None
        if project is None or folder is None:
            return self._divide(name, code, {}, self._included_beside(Path.cwd()) | named)
        bundle = self._in_project(project, project.root / name, code, {}, named)
        assert bundle.place
        paths = [absolute(folder).relative_to(project.root).as_posix(), *bundle.place.import_paths]
        return replace(bundle, place=replace(bundle.place, import_paths=list(dict.fromkeys(paths))))

    def _in_project(
        self, project: Project, script: Path, code: str, beside: Mapping[str, File], named: dict[str, File]
    ) -> Bundle:
        root, listing = project.root, self._listing_of(project)
        name = script.relative_to(root).as_posix()
        own = posixpath.dirname(name)
        modules = [*beside.items(), *self._included_beside(script.parent).items()]
        texts = [code, *(_code_of(each, file) for each, file in modules)]
        in_own_folder = _runs_in_own_folder(project, script, texts)
        # The listing lacks these where the script is in a hidden folder.
        found = {posixpath.join(own, each): file for each, file in beside.items() if each.endswith(".py")}
        import_paths = list(project.layout.import_paths)
        spelled = {
            path.removeprefix("./").partition("/")[0] for each in texts for path in mentions.relative_paths_in(each)
        }
        for path in [*self._includes, *(absolute(root / each) for each in project.table.include)]:
            files = self._included(path)
            is_code = any(each.endswith(".py") for each in files)
            # Beside the script is where it would be with no project.
            places = [own, own if in_own_folder or is_code else ""]
            if path.is_relative_to(root):
                files = {each: self._as_named(root, file) for each, file in files.items()}
                named |= {file.path.relative_to(root).as_posix(): file for file in files.values()}
                import_paths += [path.parent.relative_to(root).as_posix()] if is_code and path != root else []
                parts = path.relative_to(script.parent).parts if script.parent in path.parents else (path.name,)
                places = [posixpath.join(each, *parts[:-1]) for each in places if not is_code and parts[0] in spelled]
                places = [each for each in places if not (root / each / path.name).exists()]
            named |= {posixpath.join(place, each): file for place in places for each, file in files.items()}
        bundle = self._divide(name, code, found | listing.files, named, listing.folders)
        installed = layouts.installed_files(project.document, project.layout.renamed)
        import_paths += [layouts.INSTALLED] if installed else []
        return replace(
            bundle,
            packed=bundle.packed | installed,
            cut_short=bundle.cut_short or listing.cut_short,
            place=Place(name, list(dict.fromkeys(import_paths)), in_own_folder),
            requirements=project.dependencies.requirements,
        )

    def _as_named(self, root: Path, file: File) -> File:
        is_hidden = any(part.startswith(".") for part in file.path.relative_to(root).parts)
        return replace(file, private=file.private or is_hidden or self._rules_at(root).ignores(file.path))

    def _listing_of(self, project: Project) -> Listing:
        root, table = project.root, project.table
        if root not in self._listings:
            excluded = patterns(table.exclude, f"{root / MARKER}: [tool.canitrace]: exclude")
            outputs = self._outputs | ({absolute(root / table.baseline)} if table.baseline else set())

            def leaves_out(path: Path, is_folder: bool) -> bool:
                if path in outputs or path.suffix in (".ipynb", ".whl"):
                    return True
                return bool(table.exclude) and excluded.match_file(f"{path.relative_to(root)}{'/' * is_folder}")

            self._listings[root] = list_folder(root, self._rules_at(root), leaves_out)
            if elsewhere := project.dependencies.from_elsewhere:
                log.warning(
                    "Not installed, as the project takes them from a URL, a folder or an index of its own: %s. "
                    "Where the environment lacks one, give it with --with.",
                    ", ".join(elsewhere),
                )
        return self._listings[root]

    def _rules_at(self, folder: Path) -> Ignoring:
        if folder not in self._ignoring:
            self._ignoring[folder] = Ignoring(folder)
        return self._ignoring[folder]

    def _list(self, folder: Path, rules_at: Path) -> dict[str, File]:
        """By path from its parent."""
        listing = list_folder(folder, self._rules_at(rules_at), lambda path, _: path in self._outputs)
        return {f"{folder.name}/{name}": file for name, file in listing.files.items()}

    def _included(self, path: Path) -> dict[str, File]:
        """By path from its parent. What is small and ignored within a folder has not been named by that."""
        if not path.is_dir():
            return {path.name: _named_file(path)}
        rules_at = next((project.root for project in projects.around(path)), path)
        rules_at = path if self._rules_at(rules_at).ignores(path, is_folder=True) else rules_at
        files = self._list(path, rules_at)
        return {name: file for name, file in files.items() if not file.private or file.size > outside.SMALL_BYTES}

    def _included_beside(self, folder: Path) -> dict[str, File]:
        return {
            file.path.relative_to(folder).as_posix() if path.is_relative_to(folder) else name: file
            for path in self._includes
            for name, file in self._included(path).items()
        }

    def _imported_beside(self, folder: Path, code: str) -> tuple[dict[str, File], set[str]]:
        """The files that it imports from its own folder, and the names of all that it and they import."""
        files: dict[str, File] = {}
        imported = scripts.imports_in(code)
        unread = [found for module in sorted(imported) for found in self._module_files(folder, module)]
        unread += [(name, file) for name, file in self._included_beside(folder).items() if name.endswith(".py")]
        seen = set()
        while unread:
            name, file = unread.pop()
            if name in seen:
                continue
            seen.add(name)
            files |= {name: file} if file.path == folder / name else {}
            for module in sorted(_imports(name, file) - imported):
                imported.add(module)
                unread += self._module_files(folder, module)
        return files, imported

    def _module_files(self, folder: Path, module: str) -> Iterator[tuple[str, File]]:
        package, single = folder / module, folder / f"{module}.py"
        if os.path.isfile(package / "__init__.py"):  # noqa: PTH113 (Path's raises on a long name)
            yield from self._list(package, folder).items()
        elif os.path.isfile(single):  # noqa: PTH113
            yield single.name, File(single, single.stat().st_size, self._rules_at(folder).ignores(single))
        # A clone of a library that happens to lie beside the script is not what it imports.
        elif os.path.isdir(package) and not any((package / mark).exists() for mark in ("setup.py", MARKER)):  # noqa: PTH112
            yield from (found for found in self._list(package, folder).items() if found[0].endswith(".py"))

    def _divide(
        self, script: str, code: str, found: Mapping[str, File], named: Mapping[str, File], folders: Sequence[str] = ()
    ) -> Bundle:
        bundle, told, room = Bundle(), mentions.Mentions(), self._max_bytes
        told.read("script.py", code.encode(errors="replace"))

        def pack(name: str, file: File) -> None:
            nonlocal room
            room -= file.size
            if room < 0 or len(bundle.packed) >= archives.MAX_FILES:
                raise TooLargeError(
                    f"The files that {script} needs are too many or too large, at {name} (CANITRACE_MAX_REQUEST_MB). "
                    "In a project, `exclude` in [tool.canitrace] leaves some out."
                )
            bundle.packed[name] = read_file(file.path)
            told.read(name, bundle.packed[name])

        def by_need(name: str) -> tuple[bool, bool, int, str]:
            return not name.endswith((".py", ".so")), not told.has_name(name), found[name].crowd, name

        private = []
        for name, file in named.items():
            if name.endswith((".py", ".whl")) or self._packs_named:
                pack(name, file)
            elif file.size > outside.SMALL_BYTES:
                bundle.in_place[name] = file.path.resolve()
            elif file.private:
                private.append(name)
                told.read(name, read_file(file.path))
            else:
                pack(name, file)
        shared = [name for name, file in found.items() if not file.private and name not in named]
        for name in (name for name in shared if name.endswith(".py")):
            pack(name, found[name])
        data = [name for name in shared if name not in bundle.packed and found[name].size <= outside.SMALL_BYTES]
        data_room = min(_MOST_DATA_BYTES, room)
        for name in sorted(data, key=by_need)[:_MOST_DATA_FILES]:
            if found[name].size <= data_room:
                data_room -= found[name].size
                pack(name, found[name])

        # A repro carries the packed files that the code names, and people paste it into bug reports.
        for name in private:
            if told.has_name(name) or posixpath.basename(name).startswith("."):
                bundle.in_place[name] = named[name].path.resolve()
            else:
                pack(name, named[name])
        bundle.named = sorted(bundle.in_place)
        if len(bundle.named) > outside.MOST_FILES:
            raise TooLargeError(f"{script} is given more than {outside.MOST_FILES:,} large or ignored files.")

        rest = sorted(found.keys() - bundle.packed.keys() - named.keys() - {script}, key=by_need)
        bundle.large_unsent = [name for name in rest if found[name].size > outside.SMALL_BYTES]
        too_many = set(bundle.large_unsent[_MOST_LARGE_FILES:])
        taken = [name for name in rest if name not in too_many][: outside.MOST_FILES - len(bundle.named)]
        bundle.in_place |= {name: found[name].path.resolve() for name in taken}
        bundle.cut_short = len(taken) < len(rest)
        bundle.unsent = sorted(name for name in taken if not found[name].private or told.has_every_part(name))
        filled = set(map(posixpath.dirname, bundle.packed))
        spelled = [name for name in folders if name not in filled and told.has_every_part(name)]
        bundle.folders = sorted(spelled[: outside.MOST_FILES])
        return bundle


def _named_file(path: Path) -> File:
    if not os.path.isfile(path):  # noqa: PTH113
        raise BadInputError(f"Cannot include {path}: there is no such file or folder.")
    return File(path, path.stat().st_size, private=path.name.startswith("."))


def _imports(name: str, file: File) -> set[str]:
    with suppress(BadInputError):
        return scripts.imports_in(_code_of(name, file))
    return set()


def _code_of(name: str, file: File) -> str:
    # A module that cannot be read fails when it is imported, if it ever is, and is then reported with its line.
    with suppress(BadInputError):
        if name.endswith(".py"):
            return scripts.normalise_script(scripts.decode_script(read_file(file.path), name))
    return ""


def _runs_in_own_folder(project: Project, script: Path, texts: Sequence[str]) -> bool:
    """A script runs in the root and a notebook in its folder, unless its paths lead somewhere only from the other.

    `texts` holds its code, and then that of the modules beside it, which have a say where it has no such path.
    """
    for some in (texts[:1], texts[1:]):
        leads = {
            (project.has_path(project.root, path), project.has_path(script.parent, path), "__file__" in code)
            for code in some
            for path in mentions.relative_paths_in(code)
        }
        only_from_root, only_from_own = (True, False) in {lead[:2] for lead in leads}, (False, True, False) in leads
        if only_from_root != only_from_own:
            return only_from_own
        if only_from_root:
            break
    return script.suffix.lower() == ".ipynb"
