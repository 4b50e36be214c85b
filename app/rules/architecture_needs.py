"""The packages beside transformers that some of its models need, so that nobody has to name them."""

from typing import Any

from canitrace.app.rules.architectures import Catalogue
from canitrace.app.rules.hub import nested

# Whatever its config says.
_ALWAYS = {
    "deta": "torchvision",
    "gemma3n_vision": "timm",
    "higgs_audio_v2_tokenizer": "torchaudio",
    "timm_backbone": "timm",
    "timm_wrapper": "timm",
}
# Their default configs have a part that timm builds.
_WITH_A_TIMM_PART = (
    *("edgetam", "edgetam_vision_model", "fast_vlm", "gemma3n", "omdet-turbo", "perception_lm"),
    *("pe_audio_video", "pe_audio_video_encoder", "pe_video", "pe_video_encoder"),
)
_BY_DEFAULT = _ALWAYS | dict.fromkeys(_WITH_A_TIMM_PART, "timm")
# Before `use_timm_backbone` was saved, these took their backbone from timm.
_OLDER_DETECTORS = ("conditional_detr", "deformable_detr", "detr", "table-transformer")


def of_architecture(name: str, known: Catalogue) -> list[str]:
    """`name` is a model type or a class. A class of text alone shares a file with its type, and needs nothing."""
    if name in known:
        return [_BY_DEFAULT[name]] if name in _BY_DEFAULT else []
    is_text = "Text" in name or name.endswith("ForCausalLM")
    return sorted({package for each, package in _BY_DEFAULT.items() if name in known.get(each, ()) and not is_text})


def of_config(config: dict[str, Any]) -> list[str]:
    found = set()
    for part in (each for each in nested(config) if isinstance(each, dict)):
        model_type = str(part.get("model_type"))
        if model_type in _ALWAYS:
            found.add(_ALWAYS[model_type])
        if part.get("use_timm_backbone", model_type in _OLDER_DETECTORS and not part.get("backbone_config")):
            found.add("timm")
    return sorted(found)
