import pytest

from canitrace.app.errors import TooLargeError
from canitrace.app.services.models.arguments import ModelOptions, model_requests
from canitrace.app.services.projects.bundles import Bundler
from canitrace.app.settings import Settings
from tests.support.projects import write


def project_files(script, includes, max_bytes):
    return Bundler(includes, [], max_bytes).of_file(script, script.read_text()).packed


def test_only_what_a_script_imports_from_its_folder_goes_with_it(tmp_path):
    needed = {
        "helpers.py": "def later():\n    import deeper\n",
        "deeper.py": "import helpers",
        "pkg/__init__.py": "",
        "pkg/data/sizes.json": "[]",
        "nets/block.py": "def broken(:",
    }
    others = {
        "train.py": "",
        "pkg/.env": "SECRET=1",
        "pkg/__pycache__/a.pyc": "",
        "nets/checkpoint.pt": "",
        "transformers/setup.py": "",
    }
    write(
        tmp_path,
        {"m.py": "import torch, transformers, helpers\nfrom pkg import a\nimport nets.block", **needed, **others},
    )
    assert project_files(tmp_path / "m.py", [], 1000) == {name: text.encode() for name, text in needed.items()}


def test_an_included_package_from_elsewhere_lands_beside_the_script(tmp_path):
    write(tmp_path, {"checks/m.py": "import mine", "checks/data/a.txt": "", "src/mine/__init__.py": ""})
    files = project_files(tmp_path / "checks/m.py", [tmp_path / "src/mine", tmp_path / "checks/data/a.txt"], 1000)
    assert set(files) == {"mine/__init__.py", "data/a.txt"}


def test_a_project_over_the_limit_names_the_file(tmp_path):
    write(tmp_path, {"m.py": "import pkg", "pkg/__init__.py": "", "pkg/weights.bin": "x" * 2000})
    with pytest.raises(TooLargeError, match=r"pkg/weights\.bin"):
        project_files(tmp_path / "m.py", [], 1000)


def test_each_config_json_is_named_for_its_folder(tmp_path, monkeypatch):
    paths = [
        "small/config.json",
        "large/config.json",
        "large/draft.json",
        "models--org--net/snapshots/0a1b/config.json",
    ]
    write(tmp_path, dict.fromkeys(paths, '{"model_type": "bert"}'))
    monkeypatch.chdir(tmp_path / "small")
    requests = model_requests(
        ["config.json", "../large", *(f"../{path}" for path in paths[1:])], ModelOptions(), Settings()
    )
    assert [request.name for request in requests] == ["small", "large", "large", "draft", "org/net"]
