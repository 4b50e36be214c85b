"""The diffusers classes that the general rules do not fit."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any


@dataclass(frozen=True)
class Case:
    # Python for some of forward's arguments, or None to leave one out. It sees what `call` in the script sees.
    inputs: Mapping[str, str | None] = field(default_factory=dict)
    # For a default config that is incomplete. A repository's config never gets these.
    defaults: dict[str, Any] = field(default_factory=dict)
    # Fields to set after shrinking.
    shrunk: dict[str, Any] = field(default_factory=dict)
    # One of those in calls.py, and Python for the number of channels, where the rules choose wrongly.
    layout: str | None = None
    channels: str | None = None
    # The height and width of the example, and of the second call.
    sizes: tuple[int, int, int, int] | None = None
    frames: int = 5
    batches: tuple[int, int] = (2, 3)
    # Lines for the script once the model is built, each after a line break.
    setup: str = ""
    # The class that it holds copies of, and how many.
    wraps: str | None = None
    copies: int = 2


def tokens(width: str) -> str:
    return f"torch.randn(batch, tokens, {width})"


def rows(width: str) -> str:
    return f"torch.randn(batch, {width})"


PADDED = "torch.arange(tokens) < tokens - torch.arange(batch)[:, None]"
STEPS = "torch.randint(1, 1000, (batch,))"
FRACTION = "torch.rand(batch)"
_MASK = f"({PADDED}).long()"
_VIDEO = "torch.randn(batch, {}, 5, height, width)"
_PADDING = {"padding_mask": "torch.zeros(1, 1, height, width)"}
_FRAME_TEXT = "torch.randn(batch * 5, tokens, config.cross_attention_dim)"
_LTX = {"num_frames": "2", "height": "height // 2", "width": "width"}
_HUNYUAN_DIT = Case(
    {
        "encoder_hidden_states": "torch.randn(batch, config.text_len, config.cross_attention_dim)",
        "text_embedding_mask": "torch.ones(batch, config.text_len)",
        "encoder_hidden_states_t5": "torch.randn(batch, config.text_len_t5, config.cross_attention_dim_t5)",
        "text_embedding_mask_t5": "torch.ones(batch, config.text_len_t5)",
        "image_meta_size": "torch.randint(1, 1000, (batch, 6)).float()",
        "timestep": f"{STEPS}.float()",
        "style": "torch.zeros(batch, dtype=torch.long)",
    },
    defaults={"in_channels": 4, "patch_size": 2, "hidden_size": 1408},
    shrunk={"text_len": 7, "text_len_t5": 9},
)
_HUNYUAN_CONTROL = replace(_HUNYUAN_DIT, shrunk=_HUNYUAN_DIT.shrunk | {"transformer_num_layers": 6})
_UNION = Case(
    {
        "controlnet_cond": "[torch.rand(batch, config.conditioning_channels, 8 * height, 8 * width)]",
        "control_type": "torch.eye(config.num_control_type)[[0] * batch]",
        "control_type_idx": "[0]",
    },
    shrunk={"num_trans_channel": 32, "num_proj_channel": 32},
    defaults={"addition_time_embed_dim": 256},
    sizes=(8, 16, 16, 8),
)
_HEAD_SIZE = "config.hidden_size // config.num_attention_heads"
_FIBO_TEXT = "batch, tokens, config.text_encoder_dim"
_ENCODER, _DECODER = {"down_block_types": ["DownEncoderBlock2D"] * 3}, {"up_block_types": ["UpDecoderBlock2D"] * 3}
_WIDTHS = [128, 256, 512]
_DECODER_HEADS = {"decoder_num_attention_heads": 2}
_SPATIAL = {"in_channels": 32, "cross_attention_dim": 1024, "norm_type": "layer_norm"}
_CHANNELS_LAST = rows("5, height, width, config.in_visual_dim + config.visual_cond * (config.in_visual_dim + 1)")

_CASES: dict[str, Case] = {
    # Autoencoders of video and sound.
    "AutoencoderKLCogVideoX AutoencoderKLCosmos AutoencoderKLMagvit AutoencoderKLWan": Case(layout="video"),
    "AutoencoderKLQwenImage AutoencoderKLQwenImage21 AutoencoderKLHunyuanImageRefiner": Case(layout="video", frames=1),
    "AutoencoderKLPH3Image": Case(layout="video", frames=1, shrunk=_DECODER_HEADS),
    "AutoencoderKLHunyuanVideo15": Case(batches=(1, 1)),
    "AutoencoderKLKVAEVideo": Case(shrunk={"ch_mult": [1, 2, 2, 4]}),
    "AutoencoderKLLTX2Video": Case(frames=9, sizes=(64, 64, 64, 96)),
    "AutoencoderKLLTX2Audio": Case(layout="image", sizes=(17, 64, 25, 64)),
    "AutoencoderKLMiniMaxH3": Case(layout="video", frames=22, sizes=(32, 32, 32, 48), shrunk=_DECODER_HEADS),
    "AutoencoderKLMiniMaxH3Image": Case(shrunk=_DECODER_HEADS),
    "AutoencoderKLMochi": Case(layout="video", channels="3", frames=7),
    "AutoencoderVidTok": Case({"sample_posterior": "False"}, layout="video"),
    "Kandinsky6SRVAE": Case(
        layout="video",
        shrunk=dict.fromkeys(("encoder_block_out_channels", "decoder_block_out_channels"), (16, 32, 32, 64, 64)),
    ),
    "AutoencoderKLKVAEAudio": Case(shrunk={"encoder_dim": 8, "decoder_dim": 128}),
    "AutoencoderKLMiniMaxH3Audio": Case(channels="1", shrunk={"encoder_dim": 8, "latent_dim": 256, "decoder_dim": 256}),
    "AutoencoderOobleck": Case(shrunk={"encoder_hidden_size": 8, "decoder_channels": 8, "decoder_input_channels": 4}),
    "AutoencoderSAME": Case(layout="series", shrunk={"encoder_channels": 32, "encoder_transformer_depths": [2]}),
    "Cosmos3AVAEAudioTokenizer": Case(channels="2", shrunk={"enc_dim": 16, "dec_dim": 8}),
    "MMAudioVAE": Case({"sample": "torch.rand(batch, 256 * height) * 2 - 1"}),
    "MMAudioVocoder": Case(channels="config.num_mels", shrunk={"upsample_initial_channel": 128}),
    "MiniMaxMusic3Vocoder": Case(channels="config.latent_channels"),
    # Autoencoders of images. By default the first have one stage, and so never change the resolution.
    "AutoencoderKL VQModel": Case(defaults=_ENCODER | _DECODER | {"block_out_channels": _WIDTHS}),
    "AutoencoderKLTemporalDecoder": Case(defaults=_ENCODER | {"block_out_channels": _WIDTHS}),
    "AsymmetricAutoencoderKL": Case(
        defaults=_ENCODER | _DECODER | {"down_block_out_channels": _WIDTHS, "up_block_out_channels": _WIDTHS}
    ),
    "AutoencoderKLHunyuanImage": Case(
        defaults={"in_channels": 3, "out_channels": 3, "latent_channels": 64, "layers_per_block": 2, "sample_size": 384}
        | {"block_out_channels": [128, 256, 512, 512, 1024, 1024], "spatial_compression_ratio": 32}
    ),
    "ConsistencyDecoderVAE": Case(channels="config.encoder_in_channels", sizes=(32, 32, 32, 48)),
    # UNets, and what steers them.
    "I2VGenXLUNet": Case(
        {"image_latents": _VIDEO.format("config.in_channels"), "image_embeddings": rows("config.cross_attention_dim")},
        layout="video",
    ),
    "Kandinsky3UNet": Case(shrunk={"groups": 4, "block_out_channels": [16, 32, 64, 128], "layers_per_block": 2}),
    "StableCascadeUNet": Case(
        {"timestep_ratio": FRACTION, "clip_text_pooled": "torch.randn(batch, 1, config.clip_text_pooled_in_channels)"}
    ),
    "UNet1DModel": Case(defaults={"extra_in_channels": 64}),
    "UNetMotionModel": Case({"encoder_hidden_states": _FRAME_TEXT}),
    "UNetSpatioTemporalConditionModel": Case(
        {"encoder_hidden_states": "torch.randn(batch, 1, config.cross_attention_dim)"},
        layout="frames",
        sizes=(8, 16, 16, 8),
    ),
    "UNetControlNetXSModel": Case(
        {"controlnet_cond": "torch.rand(batch, config.ctrl_conditioning_channels, 8 * height, 8 * width)"}, channels="4"
    ),
    "SparseControlNetModel": Case(
        {
            "controlnet_cond": _VIDEO.format("config.conditioning_channels"),
            "conditioning_mask": _VIDEO.format(1),
            "encoder_hidden_states": _FRAME_TEXT,
        },
        layout="video",
    ),
    "ControlNetUnionModel": _UNION,
    "T2IAdapter": Case(sizes=(64, 96, 128, 64)),
    "UVit2DModel": Case(
        {
            "input_ids": "torch.randint(config.codebook_size, (batch, height, width))",
            "pooled_text_emb": rows("config.cond_embed_dim"),
            "micro_conds": "torch.randint(1, 1000, (batch, 5)).float()",
        },
        shrunk={"vocab_size": 513, "codebook_size": 512, "micro_cond_embed_dim": 1280, "block_num_heads": 2},
        sizes=(4, 6, 6, 8),
    ),
    # Several of another class.
    "MultiControlNetModel": Case(wraps="ControlNetModel", sizes=(8, 16, 16, 8)),
    "MultiAdapter": Case({"xs": "torch.rand(2, batch, 3, height, width)"}, wraps="T2IAdapter", sizes=(64, 96, 128, 64)),
    "FluxMultiControlNetModel": Case(
        {"controlnet_mode": "[torch.zeros(batch).long()] * 2"}, wraps="FluxControlNetModel"
    ),
    "HunyuanDiT2DMultiControlNetModel": Case(_HUNYUAN_DIT.inputs, wraps="HunyuanDiT2DControlNetModel"),
    "QwenImageMultiControlNetModel": Case(wraps="QwenImageControlNetModel", copies=1),
    "SD3MultiControlNetModel": Case(wraps="SD3ControlNetModel"),
    # Transformers of images.
    "AuraFlowTransformer2DModel": Case(shrunk={"num_mmdit_layers": 1, "num_single_dit_layers": 1}),
    "BriaFiboTransformer2DModel": Case(
        {"text_encoder_layers": f"list(torch.randn(config.num_layers + config.num_single_layers, {_FIBO_TEXT}))"}
    ),
    "BriaFibo2Transformer2DModel": Case(
        {
            "timestep": FRACTION,
            "encoder_hidden_states": rows("1 + len(config.injection_layer_ids), tokens, config.cap_feat_dim"),
        },
        shrunk={"injection_layer_ids": [1]},
    ),
    "DiTTransformer2DModel": Case({"class_labels": STEPS}, sizes=(16, 16, 24, 24)),
    "DreamLiteTransformer2DModel Transformer2DModel": Case(defaults=_SPATIAL),
    "ErnieImageTransformer2DModel": Case(
        {"text_bth": tokens("config.text_in_dim"), "text_lens": "tokens - torch.arange(batch)"}, sizes=(4, 6, 8, 5)
    ),
    "GlmImageTransformer2DModel": Case(
        {
            "prior_token_id": "torch.randint(512, (batch, height * width // config.patch_size**2))",
            "prior_token_drop": "torch.arange(batch) == 1",
        }
    ),
    "HiDreamImageTransformer2DModel": Case(
        {
            "timesteps": STEPS,
            "encoder_hidden_states_t5": tokens("config.caption_channels[0]"),
            "encoder_hidden_states_llama3": "torch.randn(48, batch, tokens, config.caption_channels[1])",
            "pooled_embeds": rows("config.text_emb_dim"),
            "img_ids": None,
        },
        defaults={"patch_size": 2, "in_channels": 16, "axes_dims_rope": [64, 32, 32]},
        shrunk={"caption_channels": [64, 64], "llama_layers": [0, 1, 2, 3], "max_resolution": [24, 24]},
        layout="image",
        sizes=(16, 16, 24, 24),
    ),
    "HunyuanDiT2DModel": _HUNYUAN_DIT,
    "HunyuanDiT2DControlNetModel": _HUNYUAN_CONTROL,
    "HunyuanImageTransformer2DModel": Case({"timestep": f"{STEPS}.float()"}, sizes=(4, 6, 8, 5)),
    "Krea2Transformer2DModel": Case(
        {
            "encoder_hidden_states": tokens("config.num_text_layers, config.text_hidden_dim"),
            "position_ids": "torch.randint(16, (tokens + height * width, 3)).float()",
        },
        shrunk={"text_num_attention_heads": 2, "text_num_key_value_heads": 2, "text_hidden_dim": 64},
        layout="tokens",
    ),
    "LuminaNextDiT2DModel": Case(
        {
            "image_rotary_emb": f"(1j * torch.randn(16, 16, {_HEAD_SIZE} // 2)).exp()",
            "cross_attention_kwargs": "{}",
        },
        defaults={"num_kv_heads": 8},
    ),
    "OmniGenTransformer2DModel": Case(
        {
            "input_ids": "torch.randint(512, (batch, tokens))",
            "input_img_latents": "[torch.randn(1, config.in_channels, 4, 4)]",
            "input_image_sizes": "{0: [[1, 5]]}",
            "attention_mask": "torch.ones(batch, *[tokens + 1 + height * width // 4] * 2).tril()",
            "position_ids": "torch.arange(tokens + 1 + height * width // 4).repeat(batch, 1)",
        },
        defaults={"rope_scaling": {"long_factor": [1] * 48, "short_factor": [1] * 48}},
    ),
    "PixArtTransformer2DModel": Case(
        {"added_cond_kwargs": '{"resolution": torch.rand(batch, 2) * 1000, "aspect_ratio": torch.rand(batch, 1)}'},
        defaults={"caption_channels": 4096},
    ),
    "PriorTransformer": Case(
        {
            "hidden_states": rows("config.embedding_dim"),
            "proj_embedding": rows("config.embedding_dim"),
            "encoder_hidden_states": "torch.randn(batch, config.num_embeddings, config.embedding_dim)",
        }
    ),
    "ZImageTransformer2DModel": Case(
        {
            "x": "list(torch.randn(batch, config.in_channels, 1, height, width))",
            "t": FRACTION,
            "cap_feats": "[torch.randn(tokens - row, config.cap_feat_dim) for row in range(batch)]",
        }
    ),
    # Transformers of video.
    "AnyFlowTransformer3DModel": Case(
        dict.fromkeys(("timestep", "r_timestep"), "torch.randint(1, 1000, (batch, 5))"), layout="frames"
    ),
    "CogVideoXTransformer3DModel ConsisIDTransformer3DModel": Case(
        {"encoder_hidden_states": rows("config.max_text_seq_length, config.text_embed_dim")},
        layout="frames",
        shrunk={"sample_height": 8, "sample_width": 16, "sample_frames": 17, "max_text_seq_length": 7},
    ),
    "CosmosTransformer3DModel": Case(_PADDING),
    "CosmosControlNetModel": Case(
        {
            "controls_latents": _VIDEO.format("config.latent_channels - 2"),
            "latents": _VIDEO.format("config.latent_channels - 2"),
            "condition_mask": "torch.zeros(batch, 1, 5, height, width)",
            **_PADDING,
        },
        shrunk={"model_channels": 256, "n_controlnet_blocks": 2},
        layout="video",
    ),
    "EasyAnimateTransformer3DModel": Case(defaults={"in_channels": 16, "out_channels": 16, "patch_size": 2}),
    "HunyuanVideo15Transformer3DModel": Case(
        {
            "timestep": f"{STEPS}.float()",
            "encoder_hidden_states_2": tokens("config.text_embed_2_dim"),
            "encoder_attention_mask_2": PADDED,
            "image_embeds": "torch.randn(batch, 9, config.image_embed_dim)",
        },
        sizes=(4, 6, 8, 5),
    ),
    "HunyuanVideoFramepackTransformer3DModel": Case(
        {
            "image_embeds": "torch.randn(batch, 9, config.image_proj_dim)",
            "indices_latents": "torch.arange(2, 7)",
            "latents_clean": rows("config.in_channels, 2, height, width"),
            "indices_latents_clean": "torch.arange(2)",
            "latents_history_2x": rows("config.in_channels, 2, height, width"),
            "indices_latents_history_2x": "torch.arange(2)",
            "latents_history_4x": rows("config.in_channels, 4, height, width"),
            "indices_latents_history_4x": "torch.arange(4)",
        },
        defaults={"has_image_proj": True, "has_clean_x_embedder": True},
    ),
    "Kandinsky5Transformer3DModel": Case(
        {
            "hidden_states": _CHANNELS_LAST,
            "visual_rope_pos": "[torch.arange(size) for size in (5, height // 2, width // 2)]",
            "text_rope_pos": "torch.arange(tokens)",
        },
        shrunk={"model_dim": 128},
    ),
    "Kandinsky6Transformer3DModel": Case(
        {
            "hidden_states": _CHANNELS_LAST,
            "audio_hidden_states": "torch.randn(batch, 9, config.in_audio_dim)",
        },
        shrunk={"model_dim": 256},
    ),
    "Kandinsky6SRLatentUpscalerBank": Case({"scale": "config.scales[0]"}, layout="video", frames=2),
    "LTXVideoTransformer3DModel": Case({**_LTX, "timestep": STEPS}, layout="tokens"),
    "LTX2VideoTransformer3DModel": Case(
        {
            **_LTX,
            "timestep": STEPS,
            "audio_hidden_states": "torch.randn(batch, 9, config.audio_in_channels)",
            "audio_encoder_hidden_states": tokens("config.caption_channels"),
            "audio_encoder_attention_mask": PADDED,
            "audio_num_frames": "9",
        },
        shrunk={"audio_num_attention_heads": 2, "audio_cross_attention_dim": 128},
        layout="tokens",
    ),
    "LatteTransformer3DModel": Case(
        {"encoder_attention_mask": None},
        defaults={"in_channels": 4, "out_channels": 8, "patch_size": 2, "norm_type": "ada_norm_single"}
        | {"caption_channels": 4096, "cross_attention_dim": 1408, "num_embeds_ada_norm": 1000, "num_layers": 28},
        shrunk={"video_length": 5},
    ),
    "TransformerTemporalModel": Case(
        {
            "hidden_states": "torch.randn(batch * 5, config.in_channels, height, width)",
            "num_frames": "5",
            "timestep": None,
        },
        defaults={"in_channels": 32},
        sizes=(4, 6, 8, 5),
    ),
    "WanAnimateTransformer3DModel": Case(
        {
            "pose_hidden_states": rows("config.latent_channels, 4, height, width"),
            "face_pixel_values": rows("3, 13, config.motion_encoder_size, config.motion_encoder_size"),
        },
        shrunk={"motion_encoder_size": 16, "motion_encoder_channel_sizes": dict.fromkeys(("4", "8", "16"), 16)}
        | {"inject_face_latents_blocks": 2},
    ),
    "WanVACETransformer3DModel": Case(
        {"control_hidden_states": _VIDEO.format("config.vace_in_channels")}, shrunk={"vace_layers": [0, 1]}
    ),
    # Transformers of sound.
    "AceStepTransformer1DModel": Case(
        {
            "encoder_hidden_states": tokens("config.encoder_hidden_size or config.hidden_size"),
            "context_latents": rows("height * width, config.in_channels - config.audio_acoustic_hidden_dim"),
            "timestep_r": FRACTION,
        },
        layout="tokens",
        channels="config.audio_acoustic_hidden_dim",
    ),
    "LongCatAudioDiTTransformer": Case(layout="tokens"),
    "MiniMaxMusic3Transformer1DModel": Case({"encoder_hidden_states": rows("height * width, config.condition_dim")}),
    "StableAudio3DiTModel": Case({"global_hidden_states": rows("config.global_cond_dim"), "timestep": FRACTION}),
    "StableAudioDiTModel": Case(
        {"global_hidden_states": rows("1, config.global_states_input_dim"), "timestep": FRACTION}
    ),
    "T5FilmDecoder": Case(
        {
            "encodings_and_masks": f"[({tokens('config.d_model')}, {_MASK})]",
            "decoder_input_tokens": rows("height, config.input_dims"),
            "decoder_noise_time": FRACTION,
        }
    ),
    # What prepares a prompt.
    "AnimaTextConditioner": Case(
        {"source_hidden_states": tokens("config.source_dim"), "target_input_ids": "torch.randint(512, (batch, 9))"}
    ),
    "AudioLDM2ProjectionModel": Case(
        {
            "hidden_states": tokens("config.text_encoder_dim"),
            "hidden_states_1": tokens("config.text_encoder_1_dim"),
            "attention_mask": _MASK,
            "attention_mask_1": _MASK,
        },
        defaults={"text_encoder_dim": 512, "text_encoder_1_dim": 1024, "langauge_model_dim": 768},
    ),
    "AceStepConditionEncoder": Case(
        {
            **dict.fromkeys(("text_hidden_states", "lyric_hidden_states"), tokens("config.text_hidden_dim")),
            **dict.fromkeys(("text_attention_mask", "lyric_attention_mask"), _MASK),
            "refer_audio_acoustic_hidden_states_packed": rows("9, config.timbre_hidden_dim"),
            "refer_audio_order_mask": "torch.arange(batch)",
        }
    ),
    "CLIPImageProjection": Case({"x": rows("config.hidden_size")}),
    "LTX2TextConnectors": Case(
        {
            "text_encoder_hidden_states": rows("8 * height, config.caption_channels, config.text_proj_in_factor"),
            "attention_mask": "(torch.arange(8 * height) >= torch.arange(batch)[:, None]).long()",
        },
        shrunk={f"{kind}_connector_num_attention_heads": 2 for kind in ("video", "audio")} | {"caption_channels": 256},
        sizes=(16, 1, 32, 1),
    ),
    "MiniMaxMusic3ConditionEncoder": Case(
        {"hidden_states": tokens("config.num_condition_layers * config.condition_hidden_dim")}
    ),
    "MiniMaxMusic3RVQDepthDecoder": Case({"inputs_embeds": tokens("config.hidden_size")}),
    "PH3ImageTextConnector": Case({"hidden_states": "list(torch.randn(40, batch, tokens, config.text_hidden_size))"}),
    "ReduxImageEncoder": Case({"x": tokens("config.redux_dim")}),
    "StableAudio3DurationEmbedder": Case({"seconds": f"{FRACTION} * 60"}),
    "StableAudioProjectionModel": Case(
        {
            "text_hidden_states": tokens("config.text_encoder_dim"),
            "start_seconds": FRACTION,
            "end_seconds": f"{FRACTION} * 60",
        },
        defaults={"text_encoder_dim": 768, "conditioning_dim": 768, "min_value": 0, "max_value": 512},
    ),
}
_BY_CLASS = {name: case for names, case in _CASES.items() for name in names.split()}

# Refused with the reason, and left out of the suite.
NO_CALL = {
    name: reason
    for reason, names in {
        "it only holds weights for another model": "ControlNetXSAdapter MotionAdapter",
        "it runs only on tiles that are too large for a small copy": "AutoencoderKLAllegro",
        "it takes a sequence that its pipeline packs, with tables of indices": (
            "Cosmos3OmniTransformer Ideogram4Transformer2DModel JoyImageEditPlusTransformer3DModel "
            "MiniMaxH3ImageTransformer2DModel MiniMaxH3Transformer3DModel QwenImage21Transformer2DModel"
        ),
        "it takes inputs that no rule makes": (
            "AnyFlowFARTransformer3DModel Kandinsky6SRTransformer3DModel KandinskyS2VTransformer3DModel "
            "LTX2VideoDiffusionDecoderModel RFD4ProteinaAutoencoder RFD4ProteinaTransformer "
            "SanaWMLTX2RefinerTransformer3DModel SanaWMTransformer3DModel WanAnimate2Transformer3DModel "
            "ZImageControlNetModel"
        ),
    }.items()
    for name in names.split()
}


def special_case(name: str) -> Case:
    return _BY_CLASS.get(name, Case())
