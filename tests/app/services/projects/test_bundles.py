import base64
import os
import subprocess
from pathlib import Path

import pytest

from canitrace.app.errors import BadInputError
from canitrace.app.rules import archives
from canitrace.app.services.models.arguments import ModelOptions, model_requests, script_request
from canitrace.app.services.models.drafting import draft_model
from canitrace.app.services.tokens import LOCAL_ADMIN
from canitrace.app.settings import Settings
from tests.support.processes import EXAMPLES
from tests.support.projects import LARGE, draft_for, request_for, write
from tests.support.store import SCRIPT, notebook

PYPROJECT = '[project]\ndependencies = ["einops", "PyYAML"]\n'


@pytest.fixture
def root(tmp_path):
    files = {"pyproject.toml": PYPROJECT, "src/mine/__init__.py": "", "checks/net.py": f"import mine\n{SCRIPT}"}
    return write(tmp_path / "my shop", files)


def sent_by(request):
    return archives.unpack(base64.b64decode(request.archive), 10**8) if request.archive else {}


@pytest.mark.parametrize(
    ("line", "belongs"),
    [
        ("import mine", True),
        ("import beside", True),
        ("import yaml", True),
        ("importlib.import_module('mine.nets')", True),
        ("torch.load('weights/best.pt')", True),
        ("torch.load(f'../weights/{name}.pt')", True),
        ("torch.save(1, 'other.pt'), 'cpu', '', '.'", False),
        ("import alone", False),
    ],
)
def test_a_script_belongs_to_the_project_that_it_takes_something_from(root, line, belongs):
    others = {"checks/beside.py": "import mine", "checks/alone.py": "", "weights/best.pt": ""}
    request = request_for(write(root, {"checks/net.py": f"{line}\n{SCRIPT}", **others}) / "checks/net.py")
    assert (request.project is not None, request.requirements) == (belongs, ["einops", "pyyaml"] * belongs)


def test_the_examples_take_nothing_from_the_repository_around_them():
    paths = [str(path) for path in EXAMPLES.iterdir() if path.suffix in (".py", ".ipynb")]
    requests = model_requests(paths, ModelOptions(), Settings())
    assert [(each.project, each.archive, each.requirements) for each in requests] == [(None, None, [])] * len(paths)


def test_a_pyproject_in_the_home_folder_or_beyond_the_repository_is_passed_over(root, monkeypatch):
    write(root, {"clone/.git/HEAD": "", "clone/net.py": f"import einops\n{SCRIPT}"})
    assert request_for(root / "clone/net.py").project is None
    monkeypatch.setenv("HOME", str(root))
    assert request_for(root / "checks/net.py").project is None


def test_nothing_ignored_or_hidden_is_in_a_request_but_all_that_is_ignored_is_found_here(root, tmp_path, monkeypatch):
    subprocess.run(["git", "init", "-q", root], check=True)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(write(tmp_path / "config", {"git/ignore": "*.pem"})))
    ignored = ["keys.yaml", "runs/acme/notes.txt", "src/mine/local.py", "a.pem", "mine.txt", "configs/b.cfg"]
    unseen = [".env", ".aws/credentials", "env/pyvenv.cfg", "env/lib/x.py", "old.ipynb"]
    rules = {".gitignore": "\ufeffkeys.yaml\r\nruns/\r\n*.cfg\r\n*.pt\r\n", "src/mine/.gitignore": "/local.py"}
    rules |= {".git/info/exclude": "mine.txt", "configs/.gitignore": "!a.cfg"}
    large = {"weights/best.pt": LARGE, "weights/acme.pt": LARGE, "tracked.bin": LARGE}
    write(root, {**dict.fromkeys([*ignored, *unseen], "SECRET"), **rules, **large, "configs/a.cfg": "weights/best.pt"})
    write(tmp_path, {"elsewhere.txt": "SECRET"})
    for link, target in {
        "to_env": ".env",
        "to_keys": "keys.yaml",
        "out": "../elsewhere.txt",
        "a": "configs/a.cfg",
    }.items():
        (root / link).symlink_to(target)
    (root / "loop").symlink_to(".")

    request = request_for(root / "checks/net.py")
    assert set(sent_by(request)) == {"pyproject.toml", "checks/net.py", "src/mine/__init__.py", "configs/a.cfg", "a"}
    assert (request.unsent, request.incomplete) == (["tracked.bin", "weights/best.pt"], True)
    assert "acme" not in request.model_dump_json() and str(root) not in request.model_dump_json()
    draft = draft_model(request, Settings(), LOCAL_ADMIN)
    assert set(draft.outside.in_place) == {*ignored, *large, "to_env", "to_keys", "out"}
    assert (draft.outside.unsent, draft.outside.incomplete) == ([], False)

    named = request_for(
        root / "checks/net.py", includes=[root / ".env", root / "configs", root / "runs", root / "weights"]
    )
    assert set(sent_by(named)) - set(sent_by(request)) == {"runs/acme/notes.txt"}
    assert named.on_disk.named == (".env", "weights/acme.pt", "weights/best.pt")


def test_a_hidden_or_ignored_file_that_is_named_and_read_is_not_stored(root):
    files = {".gitignore": "keys*", ".env": "SECRET", "keys/a.yaml": "SECRET: b.txt", "keys/b.txt": "SECRET"}
    write(root, {**files, "checks/net.py": f"import mine\nopen('.env'), open('keys/a.yaml')\n{SCRIPT}"})
    draft = draft_for(root / "checks/net.py", includes=[root / ".env", root / "keys"])
    assert {".env", "keys/a.yaml", "keys/b.txt"} <= set(draft.outside.in_place)
    assert not any(b"SECRET" in content for content in draft.files.values())


def test_a_change_to_a_large_file_makes_another_revision_and_the_checks_own_output_does_not(root):
    best, report = write(root, {"best.pt": LARGE}) / "best.pt", root / "junit.xml"
    first, before = draft_for(root / "checks/net.py", outputs=[report]), best.stat()
    report.write_text("<testsuite/>")
    assert draft_for(root / "checks/net.py", outputs=[report]).digest == first.digest
    best.write_bytes(b"8" * len(LARGE))
    os.utime(best, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert draft_for(root / "checks/net.py", outputs=[report]).digest != first.digest
    assert "best.pt" not in first.files


def test_a_checkpoint_is_found_beside_a_data_set(root):
    write(root, {".gitignore": "data\nruns", "runs/a/b/last.pt": LARGE, **{f"data/{n}.jpg": "" for n in range(1100)}})
    outside = draft_for(root / "checks/net.py").outside
    assert ("runs/a/b/last.pt" in outside.in_place, len(outside.in_place), outside.incomplete) == (True, 1000, True)


@pytest.mark.parametrize(
    ("name", "line", "working_folder"),
    [
        ("net.py", "open('pyproject.toml')", ""),
        ("net.py", "open('sizes.json')", "checks"),
        ("net.py", "Path(__file__).with_name('sizes.json')", ""),
        ("net.ipynb", "import mine", "checks"),
        ("net.ipynb", "open('pyproject.toml')", ""),
    ],
)
def test_a_script_runs_where_its_paths_lead_somewhere(root, name, line, working_folder):
    text = f"{line}\n{SCRIPT}"
    write(root, {"checks/sizes.json": "", f"checks/{name}": notebook(text) if name.endswith("nb") else text})
    assert draft_for(root / "checks" / name).source.working_folder == working_folder


def test_what_is_included_is_still_where_it_was_without_a_project(root, tmp_path):
    text = f"import mine, vendored, far\nopen('anchors.json')\n{SCRIPT}"
    write(root, {"checks/net.py": text, "data/anchors.json": "[]", "third/vendored/__init__.py": ""})
    includes = [root / "data/anchors.json", root / "third/vendored", write(tmp_path, {"far.py": ""}) / "far.py"]
    draft = draft_for(root / "checks/net.py", includes=includes)
    assert {"anchors.json", "checks/anchors.json", "data/anchors.json", "checks/far.py"} <= set(draft.files)
    assert draft.source.import_paths == ("src", ".", "third")


@pytest.mark.parametrize(
    ("line", "module", "include", "read"),
    [
        ("__file__, open('./sizes/a.json')", "", "checks/sizes/a.json", "sizes/a.json"),
        ("import beside", "open('sizes/a.json')", "checks/sizes", "sizes/a.json"),
        ("import beside", "open('b.json')", "data/b.json", "b.json"),
    ],
)
def test_an_included_file_is_found_from_the_working_folder_as_without_a_project(root, line, module, include, read):
    files = {"checks/beside.py": module, "checks/sizes/a.json": "", "data/b.json": ""}
    write(root, {**files, "checks/net.py": f"import mine\n{line}\n{SCRIPT}"})
    draft = draft_for(root / "checks/net.py", includes=[root / include])
    assert str(Path(draft.source.working_folder, read)) in draft.files


def test_the_form_may_come_from_a_package_and_exclude_leaves_files_out(root):
    table = '[tool.canitrace]\nexclude = ["docs/"]\ndependencies = ["timm"]'
    files = {"src/mine/check.py": SCRIPT, "checks/net.py": "from mine.check import *", "docs/conf.py": ""}
    draft = draft_for(write(root, {**files, "pyproject.toml": PYPROJECT + table}) / "checks/net.py", name="other")
    assert (draft.source.entry, draft.source.as_written, draft.requirements) == ("checks/net.py", False, ["timm"])
    assert "docs/conf.py" not in draft.files


def test_a_script_that_is_no_file_gets_its_files_and_the_project_around_a_folder(root, tmp_path):
    files = {
        name: write(tmp_path, {"a": "1", "b": LARGE}) / file for name, file in {"x.pkl": "a", "y.pkl": "b"}.items()
    }
    for around, paths in ((None, ()), (root / "checks", ("checks", "src", "."))):
        draft = draft_model(
            script_request("live", SCRIPT, files, ModelOptions(), Settings(), around), Settings(), LOCAL_ADMIN
        )
        assert (draft.files["x.pkl"], list(draft.outside.in_place), draft.source.import_paths) == (
            b"1",
            ["y.pkl"],
            paths,
        )
    with pytest.raises(BadInputError, match="no such file"):
        script_request("live", SCRIPT, {"z": tmp_path / "z"}, ModelOptions(), Settings())
