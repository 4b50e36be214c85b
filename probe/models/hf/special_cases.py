"""The few architectures that the general rules do not fit."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class SpecialCase:
    # For a default config that is incomplete or contradicts itself. A user's config never gets these two.
    # Arguments for the config's constructor:
    arguments: dict[str, Any] = field(default_factory=dict)
    # Fields to set afterwards, also where this type is a part of another. Rope settings are merged.
    defaults: dict[str, Any] = field(default_factory=dict)
    # Fields to set after shrinking, by their dotted path. A function gets the shrunk config.
    shrunk: dict[str, Any] = field(default_factory=dict)
    # The class to build, where the one that AutoModel names cannot take this type's config.
    model_class: str | None = None
    # For a model that takes batches of this size only.
    batch: int | None = None


def _resnet(*stages: int) -> SpecialCase:
    """The default backbone needs timm, and its download."""
    backbone = {"model_type": "resnet", "out_indices": list(stages)}
    plain = {"use_timm_backbone": False, "use_pretrained_backbone": False, "backbone": None}
    return SpecialCase(arguments={"backbone_config": backbone, **plain})


def _rope_sections(*sections: int) -> dict[str, Any]:
    return {"rope_scaling": {"rope_type": "default", "mrope_section": list(sections)}}


_HALF_ROPE = {
    **_rope_sections(8, 12, 12),
    "partial_rotary_factor": 0.5,
    "rope_parameters": {"partial_rotary_factor": 0.5},
}
_EXPERTS = {"n_routed_experts": 64, "n_shared_experts": 2, "num_experts_per_tok": 6}
_ROPE = {"rope_type": "default", "rope_theta": 10000.0}
_TOWERS: dict[str, Any] = {"vision_config": {}, "audio_config": {}}
_MUSICGEN = {"text_encoder": {"model_type": "t5"}, "audio_encoder": {"model_type": "encodec"}, "decoder": {}}
# Chameleon spells the number of each image code in letters.
_IMAGE_CODES = {"<image>": 20, **{f"IMGIMG{letter}Z": 200 + code for code, letter in enumerate("ABCDEFGHIJ")}}
_INDEXER = {"n_heads": 4, "kv_heads": 1, "head_dim": 256, "budget": 8, "compress_ratio": 4}
_VISUAL_TOKENS = {
    "<image>": 20,
    "<|extra_200|>": 199,
    **{f"<|visual token {code:06}|>": 200 + code for code in range(64)},
}
# Each as a kernel, a stride and padding.
_TEXT_LINE_FILTERS = {
    **dict.fromkeys(("reduce_channel", "return_channel"), (1, 1, 0)),
    **{
        f"{name}_{length}ratio": [[size if tall else 1, size if wide else 1], 1, [size // 2 * tall, size // 2 * wide]]
        for length, size in (("long", 7), ("mid", 5), ("short", 3))
        for name, tall, wide in (
            ("vertical_long_to_small_conv", 1, 0),
            ("horizontal_small_to_long_conv", 0, 1),
            ("symmetric_conv_long", 1, 1),
        )
    },
}
# The default one is for reading a line of text, and never halves the width.
_DETECTORS_BACKBONE = {
    "model_type": "pp_lcnet_v4",
    "stem_channels": [3, 16, 32],
    "block_configs": [[[3, 32, 32, 1, True]], *([[3, width, 2 * width, 2, False]] for width in (32, 64, 128))],
    "out_indices": [1, 2, 3, 4],
}
_PERCEPTION_TOWER = {"architecture": "vit_pe_core_large_patch14_336", "model_args": {"embed_dim": 1024}}

_CASES: dict[str, SpecialCase] = {
    # Defaults that need a package or a download.
    "detr conditional_detr dab-detr table-transformer": _resnet(4),
    "deformable_detr": _resnet(2, 3, 4),
    # Defaults that are incomplete.
    "autoformer informer time_series_transformer": SpecialCase({"prediction_length": 24, "num_time_features": 2}),
    "bamba": SpecialCase({"attn_layer_indices": [9, 18, 27]}),
    "chameleon": SpecialCase({"vocabulary_map": _IMAGE_CODES, "vq_config": {"num_embeddings": 10, "resolution": 32}}),
    "cohere_compass_text": SpecialCase(defaults={"rope_parameters": {"full_attention": _ROPE}}),
    "dbrx": SpecialCase({"attn_config": {"rope_theta": 10000.0, "clip_qkv": 8.0}}),
    "deepseek_v2 dots1": SpecialCase(defaults={**_EXPERTS, "first_k_dense_replace": 1}),
    "deepseek_ocr2_text": SpecialCase(defaults={**_EXPERTS, "mlp_layer_types": ["dense"] + ["sparse"] * 31}),
    "diffusion_gemma_text": SpecialCase(defaults={"num_experts": 8, "top_k_experts": 2, "moe_intermediate_size": 704}),
    "emu3": SpecialCase(
        {"vocabulary_map": _VISUAL_TOKENS, "vq_config": {"codebook_size": 64}},
        shrunk={"vq_config.hidden_size": lambda c: c.vq_config.base_channels * c.vq_config.channel_multiplier[-1]},
    ),
    "esm": SpecialCase({"vocab_size": 33, "pad_token_id": 1, "mask_token_id": 32}),
    "gemma4 gemma4_unified embedding_gemma2 phi4_multimodal": SpecialCase(_TOWERS),
    "granite4_vision": SpecialCase(
        {"downsample_rate": "1/2", "deepstack_layer_map": [[-1, 0]]}, shrunk={"spatial_target_layers": [1]}
    ),
    "granitemoehybrid": SpecialCase({"layer_types": ["mamba", "attention"] * 16}),
    "hunyuan_vl_text": SpecialCase(defaults={"rope_parameters": {"mrope_section": [16, 16, 16, 16]}}),
    "lfm2_moe": SpecialCase({"layer_types": ["conv", "full_attention"] * 16}),
    "clvp": SpecialCase(defaults={"speech_config.vocab_size": 8192}),
    "lw_detr": SpecialCase({"projector_scale_factors": [1.0]}),
    "mllama_text_model": SpecialCase(defaults={"rope_scaling": {"rope_type": "default"}}),
    "moonshine_streaming": SpecialCase({"num_key_value_heads": 8}),
    "musicgen": SpecialCase(_MUSICGEN, model_class="MusicgenForConditionalGeneration"),
    "musicgen_melody": SpecialCase(_MUSICGEN, model_class="MusicgenMelodyForConditionalGeneration"),
    "perception_lm": SpecialCase({"vision_config": _PERCEPTION_TOWER}),
    "pp_ocrv6_medium_det": SpecialCase(
        {
            "backbone_config": _DETECTORS_BACKBONE,
            "intraclass_block_config": _TEXT_LINE_FILTERS,
            "scale_factor_list": [1, 2, 4, 8],
            "kernel_list": [3, 2, 2],
        }
    ),
    "pp_ocrv6_small_det": SpecialCase(
        {"backbone_config": _DETECTORS_BACKBONE, "layer_list_out_channels": [32, 64, 128, 256]}
    ),
    "qwen2_vl_text qwen2_5_vl_text": SpecialCase(defaults=_rope_sections(16, 24, 24)),
    "qwen3_vl_text qwen3_vl_moe_text": SpecialCase(defaults=_rope_sections(24, 20, 20)),
    "timm_backbone": SpecialCase({"backbone": "resnet18"}),
    "vision-text-dual-encoder": SpecialCase(
        {"vision_config": {"model_type": "vit"}, "text_config": {"model_type": "bert"}}
    ),
    "qwen2_5_omni_thinker qwen3_omni_moe_thinker": SpecialCase(
        {"vision_start_token_id": 151652, "vision_end_token_id": 151653}
    ),
    "qwen4_exp_text": SpecialCase(defaults={f"indexer_{key}": value for key, value in _INDEXER.items()}),
    "step3p7": SpecialCase(defaults={"text_config.sliding_window": 512}),
    "t5gemma2_encoder": SpecialCase(defaults={"text_config.dropout_rate": 0.0}),
    # Defaults that contradict themselves.
    "edgetam_vision_model": SpecialCase(defaults={"backbone_config.architecture": "repvit_m1"}),
    "glm4v_text glm_image_text": SpecialCase(defaults=_HALF_ROPE),
    "glm4v_moe_text Glm4vMoe_text": SpecialCase(defaults={**_HALF_ROPE, "head_dim": 128}),
    "granite_speech granite_speech_plus": SpecialCase(defaults={"projector_config.encoder_hidden_size": 1024}),
    "higgs_audio_v2_tokenizer": SpecialCase(
        {"acoustic_model_config": {f"{way}sampling_ratios": [8, 5, 4, 2, 3] for way in ("down", "up")}}
    ),
    "llama4_vision_model": SpecialCase(defaults={"hidden_size": 1408, "vision_output_dim": 4096}),
    "ovis2": SpecialCase(defaults={"hidden_size": 4096}),
    "uvdoc": SpecialCase(
        defaults={
            "backbone_config._out_indices": [1, 2, 3, 4, 5, 6],
            "backbone_config._out_features": [f"stage{n}" for n in "123456"],
        }
    ),
    # Sizes that depend on others in a way of their own.
    "align": SpecialCase(shrunk={"vision_config.width_coefficient": 0.25, "projection_dim": 80}),
    "apertus1p5": SpecialCase(
        shrunk={
            "image_token_offset": 256,
            "vision_config.codebook_size": 64,
            "audio_token_offset": 320,
            "audio_config.codebook_size": 64,
            "vision_config.resolution": 64,
        }
    ),
    "aria": SpecialCase(shrunk={"projector_patch_to_query_dict": {16: 4}}),
    "csm": SpecialCase(
        shrunk={"num_codebooks": 4, "depth_decoder_config.num_codebooks": 4, "codec_config.codebook_size": 512}
    ),
    "dory": SpecialCase(shrunk={"n_input_layers": 1, "n_recurrent_layers": 1, "n_output_layers": 0}),
    "dots3_note": SpecialCase(
        shrunk={
            "audio_config.conv_output_size": lambda c: (
                c.audio_config.downsample_hidden_size * -(-c.audio_config.feature_size // 8)
            )
        }
    ),
    "efficientnet": SpecialCase(shrunk={"width_coefficient": 0.25, "hidden_dim": 320}),
    "florence2": SpecialCase(shrunk={"vision_config.projection_dim": lambda c: c.text_config.d_model}),
    "hrm_text": SpecialCase(
        shrunk={"num_hidden_layers": lambda c: c.num_layers_per_stack * c.H_cycles * (c.L_cycles + 1)}
    ),
    "deepseek_ocr2 unlimited_ocr": SpecialCase(
        shrunk={
            "vision_config.sam_config.downsample_channels": lambda c: [64, c.vision_config.encoder_config.hidden_size]
        }
    ),
    "depth_pro": SpecialCase(
        shrunk={
            "scaled_images_feature_dims": [32, 32, 16],
            "fusion_hidden_size": 32,
            "intermediate_feature_dims": [32, 32],
        }
    ),
    "musicflamingo": SpecialCase(shrunk={"head_dim": lambda c: c.audio_config.hidden_size}),
    "xlstm": SpecialCase(shrunk={"hidden_size": 256, "embedding_dim": 256}),
    # It shapes its table of positions as if it had a copy for each row.
    "tvp": SpecialCase(batch=1),
}
_BY_TYPE = {model_type: case for types, case in _CASES.items() for model_type in types.split()}


def special_case(model_type: str) -> SpecialCase:
    return _BY_TYPE.get(model_type, SpecialCase())
