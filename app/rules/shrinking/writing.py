"""A shrunk script as it is handed out: formatted, with its heading, and with lines that show the fault."""

import ast
import json
import re
import sys
from collections.abc import Iterator, Mapping, Sequence

import black
from packaging.utils import canonicalize_name

from canitrace.app.rules.labels import without_build
from canitrace.app.rules.requirements import PACKAGE_OF
from canitrace.app.rules.scripts import imported_names
from canitrace.app.rules.shrinking import dropping, inlining, trees, unused
from canitrace.app.rules.shrinking.reduction import Pass
from canitrace.app.rules.shrinking.trees import Edit, Script
from canitrace.app.rules.text import one_line
from canitrace.probe.contract import Repro

_STYLE = black.Mode(line_length=110, magic_trailing_comma=False)
# Every environment that could give the result has these.
_USUAL = {"torch", "transformers", "numpy", "onnx", "onnxruntime", "onnxscript"}
_CAPTURES = {"compile", "export", "trace", "script", "symbolic_trace", "optimize"}


def formatted(text: str) -> str:
    """With plain imports at the top, where a person would have them."""
    tree = trees.parse(text)
    guards = [each for each in tree.body if isinstance(each, ast.If) and trees.is_main_guard(each)]
    inner = [each for guard in guards for each in guard.body if isinstance(each, ast.Import | ast.ImportFrom)]
    count = next((at for at, it in enumerate(tree.body) if not isinstance(it, ast.Import | ast.ImportFrom)), 0)
    opening = dict.fromkeys(map(ast.unparse, [*tree.body[:count], *inner]))
    ordered = sorted(opening, key=lambda line: ("__future__" not in line, not _is_standard(line)))
    rest = ast.unparse(trees.edited(ast.Module(tree.body[count:], []), {each: [] for each in inner}))
    # `ast` puts brackets around the tuple that a function returns.
    for node in trees.within(tree, ast.Return):
        if isinstance(node.value, ast.Tuple) and node.value.elts[1:]:
            rest = rest.replace(f"{ast.unparse(node)}\n", f"return {ast.unparse(node.value)[1:-1]}\n")
    styled = black.format_str("\n".join([*ordered, rest]), mode=_STYLE)
    # As in a bug report: one blank line at most, and none at the top of a block.
    model, guard, main = re.sub(r"(?<=:\n)\n+|(?<=\n\n)\n+", "", styled).partition("\nif __name__")
    return model + guard + (main if "def reproduce" in main else main.replace("\n\n", "\n"))


def _is_standard(import_line: str) -> bool:
    return import_line.split()[1].partition(".")[0] in sys.stdlib_module_names


def with_heading(text: str, comment: str, packages: Mapping[str, str], repositories: Sequence[str]) -> str:
    """A header names what `check` would have to install or fetch for it, if anything."""
    installed = {str(canonicalize_name(name)): version for name, version in packages.items()}
    imported = imported_names(trees.parse(text)) - _USUAL - sys.stdlib_module_names
    names = sorted(str(canonicalize_name(PACKAGE_OF.get(name, name))) for name in imported)
    pins = [f"{name}=={without_build(installed[name])}" for name in names if name in installed]
    used = [each for each in repositories if each.partition("@")[0] in text]
    table = [f"dependencies = {json.dumps(pins)}"] * bool(pins)
    table += ["[tool.canitrace]", f"hub = {json.dumps(used)}"] * bool(used)
    lines = [*(["/// script", *table, "///"] if table else []), one_line(comment)]
    return "".join(f"# {line}\n" for line in lines) + text


def with_mains(text: str, repro: Repro) -> Iterator[str]:
    """The brief way first. A repro calls the script's globals `script.NAME`."""
    full = f"import sys\nscript = sys.modules[__name__]\n{repro.setup}\n{repro.check}\nreproduce()"
    for main in map(trees.parse, filter(None, (repro.brief, full))):
        own = [each for each in trees.within(main, ast.Attribute) if trees.word_of(each.value) == "script"]
        main = trees.edited(main, {each: [ast.Name(each.attr, each.ctx)] for each in own})
        guard = ast.If(trees.expression('__name__ == "__main__"'), main.body, [])
        tree = trees.parse(ast.unparse(ast.Module([*trees.parse(f"import torch\n{text}").body, guard], [])))
        yield ast.unparse(unused.swept(Script(tree, trees.OFFERED | {"program"}), _idle_in(text))) + "\n"


def _idle_in(text: str) -> set[str]:
    return {ast.dump(node) for node, _ in unused.unused(Script(trees.parse(text), trees.OFFERED))}


def passes_for_main() -> list[Pass]:
    """They leave its functions alone: one that no longer ran the program would differ from eager too."""

    def in_main(edits: Iterator[Edit], script: Script) -> Iterator[Edit]:
        for edit in edits:
            if all(trees.is_main_guard(script.parents[script.statement_of(node)]) for node in edit):
                yield edit

    doing = "shortening the lines that show it"
    return [
        Pass(doing, lambda script: in_main(dropping.statements(script), script)),
        Pass(doing, lambda script: in_main(inlining.variables(script), script)),
    ]


def with_eager_as_program(text: str) -> str | None:
    """The control for a comparison: it must pass when the model stands in for its program."""
    script = Script(trees.parse(text), frozenset())
    named = [each for each in trees.within(script.tree, ast.FunctionDef) if each.name == "program"]
    places = [script.statement_of(each) for each in [*trees.writes(script.tree, "program"), *named]]
    instead = trees.assignment(trees.name("program"), trees.name("model"))
    return ast.unparse(trees.edited(script.tree, {each: [each, instead] for each in places})) if places else None


def with_assertion(text: str) -> Iterator[str]:
    """For a script that captures by itself: its last call, compared with the same call of the original."""
    script = Script(trees.parse(text), frozenset())
    statement = next((each for each in reversed(script.tree.body) if isinstance(each, ast.Expr)), None)
    if statement is None or not isinstance(call := statement.value, ast.Call):
        return
    made = [each for each in trees.within(script.tree, ast.Call) if trees.last_name(each.func) in _CAPTURES]
    originals = [each.args[0] for each in made if each.args]
    if trees.last_name(call.func) == "run" and call.args[1:] and isinstance(feed := call.args[1], ast.Dict):
        arrays = ", ".join(f"torch.from_numpy({ast.unparse(each)})" for each in feed.values)
        given = ", ".join(ast.unparse(each).removesuffix(".numpy()") for each in feed.values)
        actual = f"torch.from_numpy({ast.unparse(call)}[0])"
        expected = [f"{ast.unparse(each)}({arguments})" for each in originals for arguments in (given, arrays)]
    else:
        actual = ast.unparse(call)
        # A decorated function keeps its original.
        originals.append(ast.Attribute(call.func, "__wrapped__", ast.Load()))
        expected = [ast.unparse(ast.Call(each, call.args, call.keywords)) for each in originals]
    for each in dict.fromkeys(expected):
        comparison = ast.Expr(trees.expression(f"torch.testing.assert_close({actual}, {each})"))
        yield ast.unparse(trees.edited(script.tree, {statement: [comparison]})) + "\n"
