"""Libraries' models by name: their rows, their rights and their suites. And what transformers' types need."""

import base64

import pytest
from sqlalchemy import select

from canitrace.app.errors import BadInputError, ForbiddenError
from canitrace.app.rules.archives import pack
from canitrace.app.services import models, suites
from canitrace.app.services.jobs import architecture_cells, submission
from canitrace.app.services.matrix import overviews
from canitrace.app.services.models.arguments import ModelOptions, model_requests
from canitrace.app.services.models.drafting import draft_model
from canitrace.app.services.models.requests import ModelRequest
from canitrace.app.services.tokens import LOCAL_ADMIN
from canitrace.app.settings import Settings
from canitrace.app.store.tables.jobs import Batch, Lane
from canitrace.app.store.tables.models import Model, Revision, Suite
from tests.support.store import add_column, claim_next, person, script, submit
from tests.support.web import Web, text_of


def drafted(argument, *requirements):
    [request] = model_requests([argument], ModelOptions(requirements=requirements), Settings())
    return draft_model(request, Settings(), LOCAL_ADMIN)


def lanes_of(database):
    rows = select(Model.name, Lane.requirements, Lane.needs_sandbox).join_from(Lane, Batch).join(Revision).join(Model)
    with database.read() as session:
        return {name: (requirements, sandbox) for name, requirements, sandbox in session.execute(rows)}


@pytest.mark.parametrize(
    ("typed", "name"),
    [
        ("timm:ResNet18", "timm:resnet18"),
        ("timm:resnet18.a1_in1k", "timm:resnet18.a1_in1k"),
        ("torchvision:mobilenet-v2", "torchvision:mobilenet_v2"),
        ("diffusers:autoencoderkl", "diffusers:AutoencoderKL"),
    ],
)
def test_a_name_is_one_row_however_it_is_spelled_and_brings_its_library(typed, name):
    draft = drafted(typed)
    assert (draft.name, draft.digest, draft.requirements) == (name, drafted(name).digest, [name.partition(":")[0]])


@pytest.mark.parametrize(
    ("typed", "words"),
    [
        ("timm:resnet118", "Unknown timm model 'resnet118'. Did you mean 'resnet18'?"),
        ("timm:resnet18.a1_in21k", "Did you mean 'resnet18.a1_in1k'?"),
        ("torchvision:fasterrcnn_resnet50", "Did you mean 'fasterrcnn_resnet50_fpn'?"),
        ("diffusers:FluxTransformer", "Did you mean 'FluxTransformer2DModel'?"),
        ("diffusers:MotionAdapter", "no call for MotionAdapter: it only holds weights"),
        ("timm:", "is not the name of a timm model"),
    ],
)
def test_a_wrong_name_is_refused_with_the_nearest(typed, words):
    with pytest.raises(BadInputError) as refusal:
        drafted(typed)
    assert words in str(refusal.value)


def test_a_named_release_takes_the_librarys_place_and_lets_a_newer_name_through():
    assert drafted("timm:next_years_net", "timm==9.0").requirements == ["timm==9.0"]


@pytest.mark.parametrize("library", ["timm", "torchvision", "diffusers"])
@pytest.mark.parametrize("name", ['a");print("', "a\nb", "a b", "hf-hub:org/net", "../a", "x" * 200])
def test_a_name_is_never_code(library, name):
    with pytest.raises(BadInputError, match="is not the name of"):
        drafted(f"{library}:{name}", library)


def test_its_row_is_nobodys_and_it_needs_no_sandbox_as_no_file_of_the_submitters_goes_with_it(database, settings):
    add_column(database, "2.8", "2.8.0")
    archive = base64.b64encode(pack({"timm.py": b"print('mine')"})).decode()
    ada, sent = person(database, "ada"), {"library": "timm:resnet18", "archive": archive}
    submit(database, settings, ada, models=[sent], environments=["2.8"])
    assert lanes_of(database) == {"timm:resnet18": (["timm"], False)}
    with database.read() as session:
        model = models.find(session, "timm:resnet18")
        assert (model.shared, [*models.current_revision(session, model).files]) == (True, ["timm_resnet18.py"])
    with pytest.raises(BadInputError, match="'timm:resnet18' is kept for the model that it stands for"):
        submit(database, settings, ada, models=[script("timm:resnet18")], environments=["2.8"])


def test_a_submitter_installs_no_library_that_the_server_does_not_allow(database, settings):
    add_column(database, "2.8", "2.8.0")
    ada, narrow = person(database, "ada"), settings.model_copy(update={"allowed_packages": ["torch"]})
    with pytest.raises(ForbiddenError, match="install timm"):
        submit(database, narrow, ada, models=[{"library": "timm:resnet18"}], environments=["2.8"])
    submit(database, narrow, ada, models=[{"architecture": "timm_wrapper"}], environments=["2.8"])
    assert lanes_of(database) == {"arch:timm_wrapper": ([], False)}


def test_the_page_shows_the_script_which_is_the_same_model_once_saved(database, settings, tmp_path):
    submit(database, settings, models=[{"library": "torchvision:resnet18"}, script()])
    with database.read() as session:
        _, listed = overviews.listed(session)
    web = Web(settings, database)
    assert (listed.kind, "Libraries" in text_of(web.browser("reader").get("/"))) == ("library", True)
    assert "model = resnet18().eval()" in text_of(web.browser("reader", "b").get(f"/models/{listed.id}"))
    shown = web.client("reader", "c").get(f"/api/v1/models/{listed.id}").json()["text"]
    (tmp_path / "mine.py").write_text(shown)
    saved, original = drafted(str(tmp_path / "mine.py")), drafted("torchvision:resnet18")
    assert ([*saved.files.values()], saved.requirements) == ([*original.files.values()], original.requirements)


def test_a_librarys_suite_has_its_rows_in_one_lane(database, settings):
    submit(database, settings, models=[{"suite": "timm"}])
    with database.read() as session:
        members = suites.member_names(session, "timm")
    assert lanes_of(database) == dict.fromkeys(members, (["timm"], False))
    assert {"timm:convnext_zepto_rms", "timm:vit_tiny_patch16_224"} < set(members)


def test_a_stored_suite_with_a_librarys_name_stands_until_it_is_removed(database, settings):
    relu = [ModelRequest(**script())]
    with pytest.raises(BadInputError, match="is none of"):
        submission.save_suite(database, settings, LOCAL_ADMIN, "timm", relu)
    with database.write() as session:
        session.add(Suite(name="timm"))
    assert submission.save_suite(database, settings, LOCAL_ADMIN, "timm", relu).models == ["relu"]
    submit(database, settings, models=[{"suite": "timm"}])
    assert [*lanes_of(database)] == ["relu"]
    with database.write() as session:
        suites.remove(session, LOCAL_ADMIN, "timm")
    with database.read() as session:
        assert suites.view(session, "timm").built_in


@pytest.mark.parametrize(
    ("fields", "needs"),
    [
        ({"architecture": "gemma3n"}, ["timm"]),
        ({"architecture": "Gemma3nForConditionalGeneration"}, ["timm"]),
        ({"architecture": "Gemma3nForCausalLM"}, []),
        ({"architecture": "higgs_audio_v2_tokenizer"}, ["torchaudio"]),
        ({"architecture": "timm_wrapper", "requirements": ["timm==1.0.20"]}, ["timm==1.0.20"]),
        ({"architecture": "detr"}, []),
        ({"name": "a", "config": {"model_type": "detr", "backbone": "resnet50"}}, ["timm"]),
        ({"name": "a", "config": {"model_type": "detr", "use_timm_backbone": False}}, []),
        ({"name": "a", "config": {"model_type": "llava", "vision_config": {"model_type": "timm_wrapper"}}}, ["timm"]),
    ],
)
def test_a_transformers_model_brings_the_package_that_it_needs(fields, needs):
    assert draft_model(ModelRequest(**fields), Settings(), LOCAL_ADMIN).requirements == needs


def test_among_every_architecture_those_that_need_a_package_get_a_lane_with_it(database, settings):
    submit(database, settings, models=[{"suite": "transformers"}, {"architecture": "gemma3n"}])
    claim = next(each for each in iter(lambda: claim_next(database), None) if each.revision_id is None)
    with database.write() as session:
        architecture_cells.add_architectures(session, settings, claim, ["bert", "gemma3n", "timm_wrapper"])
    needs = {name: requirements for name, (requirements, _) in lanes_of(database).items()}
    assert needs == {"arch:bert": [], "arch:gemma3n": ["timm"], "arch:timm_wrapper": ["timm"]}
    with database.read() as session:
        assert len(session.scalars(select(Batch).where(Batch.revision_id.is_not(None))).all()) == 3
