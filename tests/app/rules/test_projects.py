import tomllib

import pytest

from canitrace.app.errors import BadInputError
from canitrace.app.rules.projects.dependencies import dependencies_of, lines_of, not_overridden
from canitrace.app.rules.projects.layouts import layout_of
from canitrace.probe.contract.imports import reached


@pytest.mark.parametrize(
    ("table", "paths", "renamed"),
    [
        ("", ["src"], {}),
        ('setuptools.package-dir = {"" = "lib"}', ["lib", "src"], {}),
        ('setuptools.package-dir = {"ns.nets" = "py/ns/nets", mine = "code"}', ["py", "src"], {"mine": "code"}),
        ('setuptools.packages.find.where = ["python", "."]', ["python", "src"], {}),
        ('setuptools.packages = ["mine"]', ["src"], {}),
        ('hatch.build.targets.wheel.packages = ["libs/core/mine/"]', ["libs/core", "src"], {}),
        ('hatch.build.sources = {"py" = "", "core" = "mine/core"}', ["py", "src"], {"mine.core": "core"}),
        ('poetry.packages = [{include = "mine", from = "lib"}, {include = "other"}]', ["lib", "src"], {}),
        ('maturin.python-source = "python"\npytest.ini_options.pythonpath = ["../up", "/etc"]', ["python", "src"], {}),
        ("setuptools = 3\nhatch.build.sources = [4]\npoetry.packages = [5]", ["src"], {}),
    ],
)
def test_packages_are_where_the_build_backend_is_told(table, paths, renamed):
    layout = layout_of(tomllib.loads(f"[tool]\n{table}"))
    assert (layout.import_paths, layout.renamed) == ([*paths, "."], renamed)


def test_dependencies_leave_torch_to_the_column_and_take_no_private_name_from_the_index():
    listed = ["Torch==2.3", "transformers[torch]<5", "torchvision==0.18", "triton==2; sys_platform == 'linux'"]
    listed += ["PyYAML>=6", "shop[extra]", "canitrace", "ops @ git+https://me:secret@host/ops", "sibling>=1"]
    document = {"project": {"name": "Shop", "dependencies": listed}, "tool": {"uv": {"sources": {"Sibling": {}}}}}
    found = dependencies_of(document, None)
    assert found.requirements == ["pyyaml>=6", "torchvision", 'triton; sys_platform == "linux"']
    assert found.from_elsewhere == ["ops", "sibling"]
    assert not_overridden(found.requirements, ["pyyaml==5", "torchvision-1-py3-none-any.whl"]) == found.requirements[2:]
    with pytest.raises(BadInputError, match="not a requirement"):
        dependencies_of({"project": {"dependencies": ["einops >> 1"]}}, None)


def test_poetrys_constraints_become_requirements():
    document = tomllib.loads("""
        [tool.poetry.dependencies]
        python = "^3.10"
        a = "^1.2.3"
        b = "^0.2"
        c = "~1.2"
        d = "*"
        e = "1.4.*"
        f = {version = ">= 1, < 3", extras = ["x"], python = "<3.13"}
        g = {version = "1", optional = true}
        h = {path = "../h"}
    """)
    found = dependencies_of(document, None)
    expected = ["a<2,>=1.2.3", "b<0.3,>=0.2", "c<1.3,>=1.2", "d", "e==1.4.*", 'f[x]<3,>=1; python_version < "3.13"']
    assert (found.requirements, found.from_elsewhere) == (expected, ["h"])


def test_a_requirements_file_gives_its_packages_alone():
    text = (
        "# pinned\r\n--index-url https://host/simple\r\neinops==0.8 \\\r\n    --hash=sha256:00\r\n\r\ntimm  # why\r\n"
    )
    assert dependencies_of({}, lines_of(text)).requirements == ["einops==0.8", "timm"]


def test_a_script_reaches_only_the_modules_that_it_imports():
    used = {
        "checks/net.py": b"from mine.nets import (\n    ranker,\n)\nmodel.train()",
        "src/mine/__init__.py": b"",
        "src/mine/nets/__init__.py": b"",
        "src/mine/nets/ranker.py": b"from ..layers import Block\nimportlib.import_module('mine.late')",
        "src/mine/layers.py": b"",
        "src/mine/late.py": b"",
    }
    files = used | dict.fromkeys(["train.py", "src/mine/train.py", "tools/layers.py", "checks/other.py"], b"")
    assert reached("checks/net.py", files, ["src", "."], files.__getitem__) == used
