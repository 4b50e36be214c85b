"""The scripts that shrinking begins with: an architecture written out, or one submodule of a model."""

import ast
import contextlib
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence

from canitrace.app.errors import TooLargeError
from canitrace.app.rules.labels import without_build
from canitrace.app.rules.shrinking import merging, trees, unused
from canitrace.probe.contract import Extract, Part, Repro, Scenario, Verdict
from canitrace.probe.contract.backends import AS_WRITTEN

MOST_CHARACTERS = 300_000


def checked(text: str) -> str:
    if len(text) > MOST_CHARACTERS:
        raise TooLargeError(f"The script has {len(text):,} characters, and at most {MOST_CHARACTERS:,} are shrunk.")
    return text


def of_architecture(repro: Repro) -> str:
    others = ", ".join(f"{name}()" for name in re.findall(r"^def (other_input_\d+)\(", repro.model, re.MULTILINE))
    return (
        "\n\n\n".join(
            filter(None, [repro.model, others and f"def other_inputs():\n    return [{others}]", repro.setup])
        )
        + "\n"
    )


def of_submodule(whole: str, extract: Extract) -> Iterator[str]:
    """The plainest first: with its library's code written out, built from that library, or taken from the whole."""
    with contextlib.suppress(SyntaxError, ImportError):
        tree = trees.parse(whole)
        body = [each for each in tree.body if not (_names(each) & (trees.OFFERED - {"model"}))]
        body = [each for each in body if not trees.is_main_guard(each)]
        if extract.built:
            built = _script([each for each in body if not _is_about_the_model(each)], extract.built, extract)
            if library := {name: source.encode() for name, source in extract.library.items()}:
                yield _swept(merging.merged(built, library))
            yield _swept(built)
        yield _swept(_script(body, extract.taken, extract))


def _names(statement: ast.stmt) -> set[str]:
    return {getattr(statement, "name", ""), trees.word_of(trees.target_of(statement) or statement)}


def _is_about_the_model(statement: ast.stmt) -> bool:
    """Whether it builds the whole, or does something to it."""
    is_definition = isinstance(statement, ast.FunctionDef | ast.ClassDef)
    return "model" in _names(statement) or (not is_definition and bool(trees.reads(statement, "model")))


def _script(body: list[ast.stmt], model: str, extract: Extract) -> str:
    text = f"{ast.unparse(ast.Module(body, []))}\n{model}\n{extract.calls}\n"
    return text if "torch" in trees.Script(trees.parse(text), trees.OFFERED).imported else f"import torch\n{text}"


def _swept(text: str) -> str:
    return ast.unparse(unused.swept(trees.Script(trees.parse(text), trees.OFFERED))) + "\n"


def worth_trying(parts: Sequence[Part], culprits: Sequence[str]) -> list[Part]:
    """One of each kind, with the way to a known culprit first. A layer of torch's own is left to the passes."""

    def leads_to_culprit(part: Part) -> bool:
        return any(f"{culprit}.".startswith(f"{part.path}.") for culprit in culprits[:1])

    parents, kinds = {part.parent for part in parts}, dict[str, Part]()
    for part in sorted(parts, key=lambda part: not leads_to_culprit(part)):
        if leads_to_culprit(part) or part.path in parents or not part.file.startswith("torch/"):
            kinds.setdefault(part.likeness, part)
    return list(kinds.values())


def describing(backend: str, scenario: Scenario, verdict: Verdict, packages: Mapping[str, str]) -> str:
    options = f" --backend {shlex.quote(backend)}" * (backend != AS_WRITTEN)
    options += f" --scenario {scenario}" * (scenario is not Scenario.DEFAULT)
    return f"`{verdict}` on torch {without_build(packages.get('torch', ''))}: canitrace check shrunk.py{options}"
