"""Makes one script of a script and the modules that it imports."""

import ast
import importlib.util
import posixpath
from collections.abc import Iterator, Mapping, Sequence

from canitrace.app.rules.shrinking import trees


def modules_of(files: Mapping[str, bytes], entry: str, import_paths: Sequence[str]) -> dict[str, bytes]:
    """By the names that import them. A package is `name.__init__`."""
    found: dict[str, bytes] = {}
    for folder in [posixpath.dirname(entry) or ".", *import_paths]:
        for path, content in files.items():
            inner = posixpath.relpath(path, folder)
            if path.endswith(".py") and path != entry and not inner.startswith(".."):
                found.setdefault(inner.removesuffix(".py").replace("/", "."), content)
    return found


def merged(text: str, modules: Mapping[str, bytes]) -> str:
    """All share one namespace, so two things of one name may get in each other's way. A cell tells."""
    merger = _Merger(modules)
    body = list(merger.body_of(trees.parse(text), ""))
    if not merger.begun:
        return text
    imports = {ast.unparse(each): each for each in body if isinstance(each, ast.Import | ast.ImportFrom)}
    ordered = sorted(imports.values(), key=lambda each: getattr(each, "module", "") != "__future__")
    rest = [each for each in body if not isinstance(each, ast.Import | ast.ImportFrom)]
    return ast.unparse(ast.fix_missing_locations(ast.Module([*ordered, *rest], []))) + "\n"


class _Merger:
    def __init__(self, modules: Mapping[str, bytes]) -> None:
        self._modules = modules
        self.begun: set[str] = set()

    def _file_of(self, name: str) -> str | None:
        return next((each for each in (f"{name}.__init__", name) if each in self._modules), None)

    def _included(self, name: str) -> Iterator[ast.stmt]:
        if (file := self._file_of(name)) and file not in self.begun:
            self.begun.add(file)
            tree = trees.parse(importlib.util.decode_source(self._modules[file]))
            tree.body = [each for each in tree.body if not trees.is_main_guard(each)]
            yield from self.body_of(tree, file.rpartition(".")[0])

    def body_of(self, tree: ast.Module, package: str) -> Iterator[ast.stmt]:
        edit: dict[ast.AST, list[ast.AST]] = {}
        # How this file spells each module that it imports whole.
        spelled: set[str] = set()
        for node in ast.walk(tree):
            if not isinstance(node, ast.Import | ast.ImportFrom):
                continue
            if isinstance(node, ast.ImportFrom) and node.level and package:
                node.module = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
                node.level = 0
            source = f"{node.module}." if isinstance(node, ast.ImportFrom) and node.module else ""
            left, aliases = [], []
            for each in node.names:
                if self._file_of(source + each.name):
                    yield from self._included(source + each.name)
                    spelled.add(each.asname or each.name)
                elif self._file_of(source[:-1]):
                    yield from self._included(source[:-1])
                    aliases += [trees.assignment(trees.name(each.asname), trees.name(each.name))] if each.asname else []
                else:
                    left.append(each)
            node.names = left
            edit[node] = [*[node] * bool(left), *aliases]
        for node in trees.within(tree, ast.Attribute):
            if isinstance(node.value, ast.Name | ast.Attribute) and ast.unparse(node.value) in spelled:
                edit[node] = [ast.Name(node.attr, node.ctx)]
        yield from trees.edited(tree, edit).body
