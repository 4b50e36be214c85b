"""With no sandbox, an edit could turn a harmless path into one that matters: `folder / "tmp"` into `folder`."""

import ast
import re

from canitrace.app.rules.shrinking import trees

_CHANGES_FILES = re.compile(
    r"rmtree|remove(dirs)?|unlink|rmdir|renames?|replace|move|copy(2|file|tree)|truncate|touch|chmod|chown|open|File"
    r"|write\w*|\w*save\w*|dump|to_(csv|json|pickle|parquet)|tofile|extractall|memmap|urlretrieve|\w*Writer|connect"
    r"|system|[Pp]open|run|call|check_\w+|exec\w*|eval|spawn\w*|kill(pg)?|export|aoti_compile_and_package"
)
_PLACES = {"os", "shutil", "subprocess", "pathlib", "glob", "tempfile", "sys"}


def without_changes_to_files(text: str) -> str:
    """Drops each statement that may change a file or start a command, unless the script can name no outside path."""
    script = trees.Script(trees.parse(text), frozenset())
    texts = [each.value for each in trees.within(script.tree, ast.Constant) if isinstance(each.value, str)]
    imports = {each.module or "" for each in trees.within(script.tree, ast.ImportFrom)}
    imports |= {each.name for each in trees.within(script.tree, ast.alias)}
    if not _PLACES & {each.partition(".")[0] for each in imports} and not any(map(_leads_outside, texts)):
        return text
    calls = filter(_may_change_files, trees.within(script.tree, ast.Call))
    return ast.unparse(trees.edited(script.tree, {script.statement_of(call): [] for call in calls})) + "\n"


def _leads_outside(text: str) -> bool:
    return text.startswith(("/", "~", "..")) or "/../" in text


def _may_change_files(call: ast.Call) -> bool:
    name, first = trees.last_name(call.func), call.args[0] if call.args else None
    harmless = (
        (name == "eval" and first is None)
        or (name == "export" and "onnx" not in ast.unparse(call.func))
        # An onnxruntime session.
        or (name == "run" and isinstance(first, ast.Constant) and first.value is None)
    )
    return bool(_CHANGES_FILES.fullmatch(name)) and not harmless
