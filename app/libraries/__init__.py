"""Other people's libraries of models. Each writes the script that stands for one of its models, and never runs it."""

from canitrace.app.libraries import diffusers, peft, sentence_transformers, timm, torchvision
from canitrace.app.libraries.base import Library

LIBRARIES = (
    Library("timm", timm.script, timm.list_models, takes_any_name=True, hub_script=timm.hub_script),
    Library("torchvision", torchvision.script, torchvision.list_models),
    Library("diffusers", diffusers.script, diffusers.list_models, hub_script=diffusers.hub_script),
    Library("sentence-transformers", hub_script=sentence_transformers.hub_script),
    Library("peft", hub_script=peft.hub_script),
)

# Those whose models go by a name, as in `timm:resnet18`.
NAMED = {library.name: library for library in LIBRARIES if library.script}
