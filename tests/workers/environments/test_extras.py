import io
import tarfile

import pytest

from canitrace.app.errors import BadInputError, NotFoundError, UnavailableError
from canitrace.app.store import blobs
from canitrace.workers.environments.folders import PLATFORM
from tests.support.index import File, make_interpreter, make_wheel


@pytest.fixture(autouse=True)
def _vision_packages(index):
    index.add("torchvision", "0.2.2", requires=["torch"])
    index.add("torchvision", "0.22.1", requires=["torch==2.7.1", "numpy"])
    index.add("torchvision", "0.23.0", requires=["torch==2.8.0", "numpy"])
    index.add("timm", "1.0", requires=["torch", "torchvision"])


def upload(database, filename, content):
    with database.write() as session:
        return f"wheel:{blobs.put(session, content)}/{filename}"


def snapshot(folder):
    return {path: path.lstat().st_mtime_ns for path in folder.rglob("*")}


def overlay_packages(machine, wanted):
    with machine.environments.use(wanted) as interpreter:
        return sorted(path.name.removesuffix(".dist-info") for path in interpreter.overlay.glob("*.dist-info"))


def test_extras_go_beside_the_base_with_a_torchvision_that_matches_its_torch(machine, index):
    base = machine.built("2.7")
    with machine.environments.use(base) as interpreter:
        folder = interpreter.python.parent.parent / "lib"
    before = snapshot(folder)
    index.add("numpy", "3.0")
    wanted = machine.built("2.7", "timm")
    assert overlay_packages(machine, wanted) == ["timm-1.0", "torchvision-0.22.1"]
    assert machine.imported(wanted, "torchvision") == machine.packages("2.7", "timm")["torchvision"]
    assert machine.environments.describe(wanted).fingerprint != machine.environments.describe(base).fingerprint
    assert snapshot(folder) == before
    assert [row.extras for row in machine.rows(wanted)] == [[], ["timm"]]


def test_a_torchaudio_that_claims_to_suit_any_torch_is_not_put_beside_an_older_one(machine, index):
    index.add("torchaudio", "2.8.0", requires=["torch==2.8.0"])
    index.add("torchaudio", "2.11.0")
    assert machine.packages("2.8", "torchaudio")["torchaudio"] == "2.8.0"


def test_an_old_torch_gets_the_diffusers_that_goes_with_it_unless_another_is_asked_for(machine, index):
    index.add("torch", "2.4.1")
    index.add("transformers", "4.44.2")
    for version in ("0.32.2", "0.39.0"):
        index.add("diffusers", version)
    asked = [("2.4", "diffusers"), ("2.4", "diffusers>=0.35"), ("2.8", "diffusers")]
    assert [machine.packages(*each)["diffusers"] for each in asked] == ["0.32.2", "0.39.0", "0.39.0"]


def test_extras_that_the_base_has_already_need_no_index(machine, index):
    machine.built("2.8")
    wanted = machine.want("2.8", "torch>=2.1", "numpy")
    index.down = True
    assert machine.environments.is_built(wanted)
    with machine.environments.use(wanted) as interpreter:
        assert interpreter.overlay is None


def test_an_extra_may_shadow_a_package_but_not_break_transformers(machine, index):
    machine.built("2.8")
    index.add("sympy", "2.0")
    index.add("tokenizers", "0.23")
    assert machine.imported(machine.built("2.8", "sympy>=2"), "sympy") == "2.0"
    with pytest.raises(BadInputError, match=r"tokenizers<0\.23"):
        machine.packages("2.8", "tokenizers>=0.23")


@pytest.mark.parametrize("extra", ["torch>=2.8", "torchvision==0.23.0"])
def test_extras_never_replace_torch(machine, extra):
    with pytest.raises(BadInputError, match=r"Cannot add .* to torch 2\.7\.1") as refusal:
        machine.packages("2.7", extra)
    assert "file:" not in str(refusal.value) and "no version of torch" not in str(refusal.value)


def test_a_requirement_whose_marker_rules_it_out_is_ignored(machine):
    assert machine.packages("2.7", "torch>=2.8; os_name == 'nt'", "timm; os_name == 'nt'") == machine.packages("2.7")


def test_an_adopted_build_from_source_gets_extras_and_is_not_touched(machine, tmp_path):
    python = make_interpreter(tmp_path / "venv", torch="2.9.0a0+git12", torchvision="0.24.0a0+git34")
    before = snapshot(tmp_path / "venv")
    wanted = machine.built(python, "timm")
    assert overlay_packages(machine, wanted) == ["timm-1.0"]
    assert machine.imported(wanted, "timm") == "1.0"
    assert snapshot(tmp_path / "venv") == before


def test_an_ancient_torchvision_is_no_match_for_a_torch_that_has_none(machine, tmp_path):
    with pytest.raises(BadInputError, match="torchvision"):
        machine.packages(make_interpreter(tmp_path / "venv", torch="2.9.0a0+git12"), "timm")


@pytest.mark.skipif(PLATFORM != "linux-x86_64", reason="elsewhere the default index has CPU builds")
def test_a_cpu_torch_gets_only_a_cpu_torchvision(machine, index, tmp_path):
    python = make_interpreter(tmp_path / "venv", torch="2.8.0+cpu")
    with pytest.raises(UnavailableError, match="needs a CPU build of torchvision"):
        machine.packages(python, "timm")
    index.add("torch", "2.8.0+cpu", place="whl/cpu")
    index.add("torchvision", "0.23.0+cpu", place="whl/cpu", requires=["torch==2.8.0"])
    machine = machine.restarted(torch_index=f"{index.url}/whl")
    assert machine.imported(machine.built(python, "timm"), "torchvision") == "0.23.0+cpu"


def test_a_private_wheel_is_installed_with_what_it_needs(machine, database):
    first = upload(database, *make_wheel("ours", "1.0", requires=["torchvision"]))
    wanted = machine.built("2.8", first)
    assert overlay_packages(machine, wanted) == ["ours-1.0", "torchvision-0.23.0"]
    rebuilt = machine.want("2.8", upload(database, *make_wheel("ours", "1.0", requires=["torchvision"], padding=1)))
    assert machine.environments.describe(rebuilt).fingerprint != machine.environments.describe(wanted).fingerprint


def test_a_bad_private_wheel_is_refused_with_its_cause(machine, database, index):
    causes = {
        upload(database, "ours-1.0-py3-none-any.whl", b"no zip"): "is not a wheel",
        upload(database, *make_wheel("torch", "2.8.0")): "may not replace",
        upload(database, *make_wheel("ours", "1.0", requires=[f"more @ {index.url}/more.whl"])): "from a URL",
    }
    for requirement, cause in causes.items():
        with pytest.raises(BadInputError, match=cause):
            machine.packages("2.8", requirement)
    with pytest.raises(NotFoundError, match="Upload it again"):
        machine.packages("2.8", f"wheel:{'0' * 64}/ours-1.0-py3-none-any.whl")
    assert "/more.whl" not in index.requests


def test_source_is_built_only_where_an_admin_allows_it(machine, index, tmp_path):
    filename, wheel = make_wheel("compiled", "1.0")
    ran = tmp_path / "ran"
    backend = f"def build_wheel(folder, *_, **__):\n    open({str(ran)!r}, 'w')\n"
    backend += f"    open(folder + '/{filename}', 'wb').write({wheel!r})\n    return {filename!r}\n"
    project = "[build-system]\nrequires = []\nbuild-backend = 'backend'\nbackend-path = ['.']\n"
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode="w:gz") as archive:
        for name, text in {"backend.py": backend, "pyproject.toml": project}.items():
            member = tarfile.TarInfo(f"compiled-1.0/{name}")
            member.size = len(text)
            archive.addfile(member, io.BytesIO(text.encode()))
    index.files.append(File("simple", "compiled", "compiled-1.0.tar.gz", content.getvalue()))

    with pytest.raises(BadInputError, match="CANITRACE_ALLOW_SOURCE_BUILDS"):
        machine.built("2.8", "compiled")
    assert not ran.exists()
    allowing = machine.restarted(allow_source_builds=True)
    assert allowing.imported(allowing.built("2.8", "compiled"), "compiled") == "1.0"
