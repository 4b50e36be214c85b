"""The scripts that stand for libraries' models, as text. tests/releases runs them."""

import ast

import pytest

from canitrace.app.errors import BadInputError
from canitrace.app.libraries import NAMED, catalogue
from canitrace.app.libraries.diffusers.shrinking import shrunk
from canitrace.app.libraries.diffusers.special_cases import _BY_CLASS, NO_CALL
from canitrace.app.libraries.scripts import literal
from canitrace.app.rules.script_forms import is_as_written
from canitrace.app.rules.scripts import read_header


@pytest.mark.parametrize("library", NAMED)
def test_each_model_of_a_suite_has_a_short_script_that_asks_for_its_library(library):
    names = catalogue.suite(library)
    assert len(names) >= 100
    for name in names:
        text = NAMED[library].script(name, catalogue.models(library)[name])
        ast.parse(text, feature_version=(3, 9))
        assert (len(text.splitlines()) < 100, read_header(text, name).requirements) == (True, [library]), name
        assert not is_as_written(text, "model.py", {})


def test_the_tables_for_diffusers_agree_with_its_shipped_classes():
    classes = catalogue.models("diffusers").keys()
    assert _BY_CLASS.keys() <= classes
    assert classes - set(catalogue.suite("diffusers")) == NO_CALL.keys()


def test_a_transformer_keeps_the_size_of_a_head_and_what_is_tied_to_its_width():
    config = {"num_layers": 24, "num_attention_heads": 24, "attention_head_dim": 64, "caption_projection_dim": 1536}
    config |= {"joint_attention_dim": 4096, "pos_embed_max_size": 384, "dual_attention_layers": [0, 1, 2, 3]}
    assert shrunk("SD3Transformer2DModel", config) == {
        "num_layers": 2,
        "num_attention_heads": 2,
        "caption_projection_dim": 128,
        "joint_attention_dim": 64,
        "dual_attention_layers": [0],
    }


def test_a_unet_keeps_its_stages_and_the_width_that_its_added_embeddings_come_to():
    config = {"block_out_channels": [320, 640, 1280], "attention_head_dim": [5, 10, 20], "layers_per_block": 2}
    config |= {"addition_time_embed_dim": 256, "projection_class_embeddings_input_dim": 2816}
    assert shrunk("UNet2DConditionModel", config | {"transformer_layers_per_block": [1, 2, 10]}) == {
        "block_out_channels": [32, 64, 128],
        "attention_head_dim": [8, 8, 8],
        "layers_per_block": 1,
        "transformer_layers_per_block": [1, 1, 1],
    }


@pytest.mark.parametrize(
    "value",
    ['"""\nimport os  # \'', "back\\", "\ud800\0\u2028é", {"a": [None, True, 1e-06, {"# /// script": -3}]}, "it's"],
)
def test_a_literal_gives_back_its_value_from_one_line_of_ascii(value):
    text = literal(value)
    assert (ast.literal_eval(text), text.isascii(), text.isprintable()) == (value, True, True)


def test_a_literal_holds_infinity_and_refuses_what_is_too_deep_to_parse():
    assert eval(literal([float("-inf")])) == [float("-inf")]
    with pytest.raises(BadInputError, match="nested too deeply"):
        literal(eval("[" * 50 + "]" * 50))
