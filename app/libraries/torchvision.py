"""torchvision's models by name, at full size: classifiers, detectors, segmenters, and those for video and flow."""

import importlib
from collections.abc import Callable

from canitrace.app.libraries.base import Facts
from canitrace.app.libraries.scripts import ENLIVEN, IMAGES, TWIN, written

# A cell holds three copies of a model, one of them in float64.
_LARGEST_IN_THE_SUITE = 200_000_000


def _classifier(name: str, facts: Facts) -> list[str]:
    # These two warn unless they are told, and their own initialisation takes most of a minute.
    options = "init_weights=False" if name in ("googlenet", "inception_v3") else ""
    building = f"""\
model = {name}({options}).eval()
is_fixed = hasattr(model, "image_size")
channels, height, width = 3, *[getattr(model, "image_size", {facts["crop"][0]})] * 2"""
    return [building, TWIN, IMAGES, ENLIVEN, "enliven(torch.randn(2, channels, height, width))"]


def _segmenter(name: str, _: Facts) -> list[str]:
    calls = _calls("torch.randn(2, 3, 128, 160),", "torch.randn(3, 3, 96, 112),")
    return [f"model = {name}(weights_backbone=None).eval()", calls, TWIN, ENLIVEN, "enliven(*inputs()[0])"]


def _detector(name: str, _: Facts) -> list[str]:
    has_two_stages = "rcnn" in name
    # An SSD is built for one size, to which it scales every image.
    options = ["weights_backbone=None", *([] if name.startswith("ssd") else ["min_size=224", "max_size=320"])]
    options += ["rpn_post_nms_top_n_test=50"] * has_two_stages
    building = f"""\
NOT_FOR = {{"train": "a detector trains on targets, and this call has none"}}
model = {name}({", ".join(options)}).eval()
chooser = model{".roi_heads" * has_two_stages}
chooser.score_thresh, chooser.detections_per_img = 0.0, 20
images = [torch.rand(3, 200, 260), torch.rand(3, 240, 180)]"""
    calls = _calls(
        "[image.clone() for image in images],", "[torch.rand(3, side, 400 - side) for side in (170, 210, 250)],"
    )
    threshold = """\
enliven(images)
# Random weights would find no boxes, or always the most allowed. This leaves at least five in each image.
with torch.no_grad():
    chooser.score_thresh = min(float(found["scores"][4:6].mean()) for found in twin()(images))"""
    return [building, calls, TWIN, ENLIVEN, threshold]


def _for_video(name: str, facts: Facts) -> list[str]:
    (height, width), frames = facts["crop"], max(8, facts.get("frames", 1))
    # An MViT learns a position for each patch, and S3D ends in a pool of the whole image.
    less = 0 if name.startswith(("mvit", "s3d")) else 32
    calls = _calls(
        f"torch.randn(2, 3, {frames}, {height}, {width}),",
        f"torch.randn(3, 3, {frames}, {height - less}, {width - less}),",
    )
    return [f"model = {name}().eval()", calls, TWIN, ENLIVEN, "enliven(*inputs()[0])"]


def _for_flow(name: str, _: Facts) -> list[str]:
    calls = _calls(*(", ".join([f"torch.randn({shape})"] * 2) for shape in ("2, 3, 128, 160", "3, 3, 136, 144")))
    return [f"model = {name}().eval()", calls, TWIN, ENLIVEN, "enliven(*inputs()[0])"]


def _calls(example: str, other: str) -> str:
    return f"def inputs():\n    return ({example}), {{}}\n\n\ndef other_inputs():\n    return ({other}), {{}}"


# By the package that holds the model.
_KINDS: dict[str, Callable[[str, Facts], list[str]]] = {
    "models": _classifier,
    "models.detection": _detector,
    "models.segmentation": _segmenter,
    "models.video": _for_video,
    "models.optical_flow": _for_flow,
}


def script(name: str, facts: Facts) -> str:
    imports = f"import copy\n\nimport torch\nfrom torchvision.{facts['package']} import {name}"
    about = f"torchvision's {name}, at full size, with random weights."
    return written(about, ["torchvision"], imports, *_KINDS[facts["package"]](name, facts))


def list_models() -> dict[str, Facts]:
    models = importlib.import_module("torchvision.models")
    found: dict[str, Facts] = {}
    for package in _KINDS:
        for name in models.list_models(importlib.import_module(f"torchvision.{package}")):
            weights = models.get_model_weights(name).DEFAULT
            facts = {
                "package": package,
                "crop": getattr(weights.transforms(), "crop_size", None),
                "frames": weights.meta.get("min_temporal_size"),
                "suite": weights.meta["num_params"] <= _LARGEST_IN_THE_SUITE,
            }
            found[name] = {key: value for key, value in facts.items() if value}
    return found
