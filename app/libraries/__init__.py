"""Other people's libraries of models. Each writes the script that stands for one of its models, and never runs it."""

from canitrace.app.libraries import diffusers, peft, sentence_transformers, timm, torchvision
from canitrace.app.libraries.base import Library
from canitrace.probe.contract import ModelKind, ModelSource

LIBRARIES = (
    Library("timm", timm.script, timm.list_models, takes_any_name=True, hub_script=timm.hub_script, shrinks=False),
    Library("torchvision", torchvision.script, torchvision.list_models, shrinks=False),
    Library("diffusers", diffusers.script, diffusers.list_models, hub_script=diffusers.hub_script),
    Library("sentence-transformers", hub_script=sentence_transformers.hub_script),
    Library("peft", hub_script=peft.hub_script),
)

# Those whose models go by a name, as in `timm:resnet18`.
NAMED = {library.name: library for library in LIBRARIES if library.script}


def is_shrunk(source: ModelSource) -> bool:
    """Whether canitrace, and not the user, has chosen the model's size."""
    by_library = any(library.shrinks for library in LIBRARIES if library.name == source.library)
    built_here = source.kind in (ModelKind.ARCHITECTURE, ModelKind.CONFIG, ModelKind.HUB)
    return (built_here or by_library) and not source.real_weights
