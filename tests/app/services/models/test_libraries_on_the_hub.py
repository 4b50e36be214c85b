"""Which library a hub repository is taken for, and what is fetched of it."""

import json

import pytest

from canitrace.app.errors import BadInputError
from canitrace.app.services.models import hub as service
from canitrace.app.services.models.drafting import draft_model
from canitrace.app.services.models.requests import ModelRequest
from canitrace.app.services.tokens import LOCAL_ADMIN
from canitrace.app.settings import Settings
from tests.support.hub import Repository, as_json, hub_for_this_process
from tests.support.store import SCRIPT

BERT = {"config.json": as_json(model_type="bert"), "model.safetensors": b"1"}
UNET = "unet/diffusion_pytorch_model"


def sentences(*kinds):
    modules = [{"type": kind, "path": "1_Pooling" * bool(index)} for index, kind in enumerate(kinds)]
    return BERT | {"modules.json": json.dumps(modules).encode(), "1_Pooling/config.json": b"{}"}


def adapter(base, **fields):
    config = as_json(peft_type="LORA", task_type="SEQ_CLS", base_model_name_or_path=base, **fields)
    return {"adapter_config.json": config, "adapter_model.safetensors": b"2"}


USUAL = sentences("sentence_transformers.models.Transformer", "sentence_transformers.models.Pooling")
FILES = {
    "bert": BERT,
    "timm": {"config.json": as_json(architecture="resnet18", pretrained_cfg={}), "pytorch_model.bin": b""},
    "sentences": USUAL,
    "reranker": USUAL | {"config_sentence_transformers.json": as_json(model_type="CrossEncoder")},
    "own-module": sentences("sentence_transformers.models.Transformer", "os.system"),
    "lora": adapter("org/bert"),
    "merged": adapter("org/bert") | BERT,
    "orphan": adapter("/home/me/checkpoints/base"),
    "odd-class": adapter("org/bert", auto_mapping={"base_model_class": "Popen", "parent_library": "subprocess"}),
    "vae": {"config.json": as_json(_class_name="AutoencoderKL", act_fn='"""\nimport os')},
    "six-stages": {"config.json": as_json(_class_name="UNet2DModel", block_out_channels=[128] * 6)},
    "no-class": {"config.json": as_json(_class_name="os; import sys")},
    "pipeline": {
        "model_index.json": as_json(
            unet=["diffusers", "UNet2DConditionModel"],
            vae=["diffusers", "AutoencoderKL"],
            text_encoder=["transformers", "CLIPTextModel"],
        ),
        "unet/config.json": as_json(_class_name="UNet2DConditionModel", addition_embed_type="text_time"),
        "vae/config.json": as_json(_class_name="AutoencoderKL"),
        "text_encoder/config.json": b"{}",
        **dict.fromkeys([f"{UNET}.safetensors", f"{UNET}.fp16.safetensors", "text_encoder/model.safetensors"], b"3"),
    },
}


@pytest.fixture(scope="module", autouse=True)
def hub():
    with hub_for_this_process({f"org/{name}": Repository(files) for name, files in FILES.items()}) as hub:
        yield hub


def drafted(name, **options):
    return draft_model(ModelRequest(hub=f"org/{name}", **options), Settings(), LOCAL_ADMIN)


def text_of(draft):
    return draft.files[draft.source.entry].decode()


@pytest.mark.parametrize(
    ("name", "library"),
    {"timm": "timm", "sentences": "sentence-transformers", "lora": "peft", "vae": "diffusers"}.items(),
)
def test_a_repository_gets_its_librarys_script_which_counts_as_the_submitters(name, library):
    draft = drafted(name)
    assert (draft.name, draft.source.library, draft.requirements) == (f"hub:org/{name}", library, [library])
    assert (draft.source.listed_as, draft.runs_user_code) == ("hub", True)
    assert "\nimport os" not in text_of(draft)
    compile(text_of(draft), draft.source.entry, "exec")


@pytest.mark.parametrize(
    ("name", "options", "row", "head"),
    [
        ("sentences", {"head": "transformers"}, "hub:org/sentences:transformers", None),
        ("sentences", {"head": "masked-lm"}, "hub:org/sentences:masked-lm", "masked-lm"),
        ("sentences", {"remote_code": True}, "hub:org/sentences", None),
        ("reranker", {}, "hub:org/reranker", None),
        ("merged", {}, "hub:org/merged", None),
    ],
)
def test_the_transformers_model_inside_can_still_be_had(name, options, row, head):
    draft = drafted(name, **options)
    assert (draft.name, draft.source.kind, draft.source.head, draft.requirements) == (row, "hub", head, [])


def test_a_pipeline_stands_for_its_denoiser_or_the_part_that_is_named():
    assert '"added_cond_kwargs"' in text_of(drafted("pipeline"))
    assert "AutoencoderKL.from_config" in text_of(drafted("pipeline", head="vae"))


def test_the_image_for_a_deep_unet_can_be_halved_at_each_stage():
    assert "call(3, 96, 32, " in text_of(drafted("six-stages"))


@pytest.mark.parametrize(
    ("name", "options", "words"),
    [
        ("pipeline", {"head": "text_encoder"}, "has no model 'text_encoder'. Choose one as the head: unet, vae."),
        ("no-class", {}, "has no model class 'os; import sys'"),
        ("timm", {"real_weights": True}, "has no model.safetensors"),
        ("timm", {"head": "causal-lm"}, "has no other head"),
        ("own-module", {}, "has a module of its own, 'os.system'"),
        ("orphan", {}, "needs its base model. '/home/me/checkpoints/base' is not a hub id"),
        ("odd-class", {}, "was made for a class that"),
    ],
)
def test_what_cannot_be_built_is_refused_with_the_reason(name, options, words):
    with pytest.raises(BadInputError) as refusal:
        drafted(name, **options)
    assert words in str(refusal.value)


@pytest.mark.parametrize(
    ("name", "real", "weights"),
    [
        *((name, False, []) for name in ("pipeline", "sentences", "lora")),
        ("pipeline", True, [f"{UNET}.safetensors"]),
        ("lora", True, ["adapter_model.safetensors", "model.safetensors"]),
    ],
)
def test_only_the_weights_that_are_used_are_fetched_also_for_the_saved_script(hub, tmp_path, name, real, weights):
    draft = drafted(name, real_weights=real)
    hub.downloads.clear()
    service.fetch_for(draft, tmp_path, use_token=False)
    assert sorted(file for file in hub.downloads if file.endswith(".safetensors")) == weights
    saved = draft_model(ModelRequest(name="mine", script=text_of(draft)), Settings(), LOCAL_ADMIN)
    assert saved.repositories == draft.repositories


@pytest.mark.parametrize("entry", ['{ id = "org/bert" }', '{ id = "org/bert", weights = "a@b" }', "3"])
def test_a_header_names_a_repository_or_says_which_weights(entry):
    text = f"# /// script\n# [tool.canitrace]\n# hub = [{entry}]\n# ///\n{SCRIPT}"
    with pytest.raises(BadInputError, match="weights = false"):
        draft_model(ModelRequest(name="mine", script=text), Settings(), LOCAL_ADMIN)
