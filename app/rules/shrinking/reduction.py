"""Hierarchical delta debugging over the syntax tree, in passes, as C-Reduce has them."""

import ast
import contextlib
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice

from canitrace.app.rules.shrinking import dropping, inlining, parameters, sizes, trees, unused
from canitrace.app.rules.shrinking.trees import Edit, Script


@dataclass(frozen=True)
class Pass:
    # As it is shown while it runs.
    name: str
    edits: Callable[[Script], Iterable[Edit]]
    # The share of its edits to try together at first.
    at_first: float = 0.0


def passes(known_settings: Mapping[str, str], *, may_be_a_function: bool) -> list[Pass]:
    """Those that drop the most for a try come first."""
    return [
        Pass("dropping unused code", unused.all_at_once),
        Pass("dropping unused code", unused.one_by_one, 0.5),
        Pass("dropping annotations", dropping.annotations, 1),
        Pass("dropping statements", dropping.statements, 0.25),
        Pass("returning early", dropping.early_returns),
        Pass("unwrapping blocks", dropping.wrappers),
        Pass("dropping layers and items", dropping.items),
        Pass("inlining settings", partial(inlining.settings, known=known_settings), 1),
        Pass("dropping parameters", parameters.parameters, 0.5),
        Pass("inlining submodules", inlining.submodules),
        Pass("inlining functions", inlining.functions),
        Pass("dropping arguments", dropping.keywords, 0.5),
        *[Pass("inlining submodules", inlining.plain_functions)] * may_be_a_function,
        Pass("dropping imports", inlining.imports, 1),
        Pass("shrinking tensors", sizes.arithmetic, 1),
        Pass("shrinking tensors", sizes.written_tensors),
        Pass("shrinking sizes", sizes.numbers, 1),
        Pass("simplifying expressions", dropping.operands),
        Pass("inlining variables", inlining.variables),
    ]


class Reduction:
    """`holds` runs a script, and may raise to stop the search. `best` then stands."""

    def __init__(self, start: str, kept: frozenset[str], holds: Callable[[str, str], bool]) -> None:
        self._holds = holds
        self._kept = kept
        self._failed: set[str] = set()
        self._refused: set[tuple[str, int]] = set()
        self._take(start)

    def _take(self, text: str) -> None:
        self.best = text
        self._script = Script(trees.parse(text), self._kept)
        self._idle = {ast.dump(node) for node, _ in unused.unused(self._script)}
        self._undefined = trees.undefined_in(trees.parse(text))

    def run(self, steps: Sequence[Pass], *, again: bool = True) -> None:
        """Ends when no single edit keeps the finding. Those that were refused are tried `again` only then."""
        settled = None
        while settled is None or (again and settled != self.best):
            settled, before = self.best, None
            self._refused.clear()
            while before != self.best:
                before = self.best
                for step in steps:
                    self._run_pass(step)

    def _run_pass(self, step: Pass) -> None:
        """The chunk of edits doubles after a success and halves after a failure."""
        size = max(1, round(step.at_first * sum(1 for _ in self._open(step)))) if step.at_first else 1
        while chunk := list(islice(self._open(step), size)):
            together = {node: new for _, edit in reversed(chunk) for node, new in edit.items()}
            if self._try(together, step.name):
                size = 2 * len(chunk)
            elif len(chunk) > 1:
                size = len(chunk) // 2
            else:
                size = 1
                self._refused.add(chunk[0][0])

    def _open(self, step: Pass) -> Iterator[tuple[tuple[str, int], Edit]]:
        """Each with a key that stays the same while other parts of the script change."""
        script, seen = self._script, Counter[str]()
        for edit in step.edits(script):
            first = next(iter(edit))
            home = getattr(script.scope_of(first), "name", ""), _opening(script.statement_of(first))
            text = repr([step.name, home, [(_opening(node), list(map(_opening, new))) for node, new in edit.items()]])
            seen[text] += 1
            if (text, seen[text]) not in self._refused:
                yield (text, seen[text]), edit

    def _try(self, edit: Edit, doing: str) -> bool:
        text = self._candidate(edit)
        if text is None or text in self._failed:
            return False
        if not self._holds(text, doing):
            self._failed.add(text)
            return False
        self._take(text)
        return True

    def _candidate(self, edit: Edit) -> str | None:
        """None where it is plain without running it that the edit is of no use."""
        with (
            contextlib.suppress(SyntaxError, ValueError, TypeError, AttributeError),
            warnings.catch_warnings(action="ignore"),
        ):
            # Edits that are tried together may not fit each other, and leave no tree that can be written.
            tree = trees.parse(ast.unparse(trees.edited(self._script.tree, edit)))
            tree = unused.swept(Script(tree, self._kept), self._idle)
            compile(tree, "shrunk.py", "exec", dont_inherit=True)
            text = ast.unparse(tree) + "\n"
            if trees.size_of(tree) < trees.size_of(self._script.tree) and trees.undefined_in(tree) <= self._undefined:
                return text
        return None


def _opening(node: ast.AST) -> str:
    """Of a block, only its first line: what is inside changes all the time."""
    if isinstance(node, ast.Module | ast.FunctionDef | ast.ClassDef):
        return getattr(node, "name", "")
    return ast.unparse(ast.fix_missing_locations(node)).partition("\n")[0]
