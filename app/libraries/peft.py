"""A PEFT adapter's repository: the adapter, unmerged, on the transformers model that it names."""

import re
from typing import Any

from canitrace.app.errors import BadInputError
from canitrace.app.libraries.base import Repository
from canitrace.app.libraries.scripts import ENLIVEN, TWIN, fetching, literal, require_safetensors, written
from canitrace.app.libraries.transformers_bases import SHRINK

_CLASSES = {
    "CAUSAL_LM": "AutoModelForCausalLM",
    "SEQ_2_SEQ_LM": "AutoModelForSeq2SeqLM",
    "SEQ_CLS": "AutoModelForSequenceClassification",
    "TOKEN_CLS": "AutoModelForTokenClassification",
    "QUESTION_ANS": "AutoModelForQuestionAnswering",
    "FEATURE_EXTRACTION": "AutoModel",
}
_CHECKPOINT = re.compile(r"(pytorch_)?model\.(safetensors|bin)(\.index\.json)?")
_CLASS_NAME = re.compile(r"[A-Z]\w{0,99}", re.ASCII)
_SETTINGS = """\
config = transformers.AutoConfig.from_pretrained(**BASE)
text = getattr(config, "text_config", None) or config
# Most backends refuse a cache object as an output, and that one fault would hide every other.
config.use_cache = text.use_cache = False"""
_SMALL = """\
shrink(config{layers})
if getattr(text, "vocab_size", 0) > 512:
    text.vocab_size = 512
    for name in ("pad_token_id", "bos_token_id", "eos_token_id", "decoder_start_token_id"):
        if getattr(text, name, None) is not None:
            setattr(text, name, 1)
vars(config).pop("quantization_config", None)
adapter = peft.PeftConfig.from_pretrained(**ADAPTER)
# PEFT works these out from the base, and some ways to initialise need the real weights or a tokenizer.
for name in vars(adapter).keys() & {{"token_dim", "num_layers", "num_attention_heads", "encoder_hidden_size"}}:
    setattr(adapter, name, None)
for name, value in {{"init_lora_weights": True, "prompt_tuning_init": "RANDOM", "inference_mode": False}}.items():
    if hasattr(adapter, name):
        setattr(adapter, name, value)
base = transformers.{kind}.{making}(config).float()
model = peft.get_peft_model(base, adapter).eval()"""
_REAL = """\
vars(config).pop("transformers_weights", None)
base = transformers.{kind}.from_pretrained(**BASE, config=config, use_safetensors=True).float()
model = peft.PeftModel.from_pretrained(base, ADAPTER["pretrained_model_name_or_path"], revision=ADAPTER["revision"])
model.eval()"""


def hub_script(repository: Repository) -> str | None:
    """One that also holds a whole model is taken as that, and so is any with a head."""
    if "adapter_config.json" not in repository.files or any(map(_CHECKPOINT.fullmatch, repository.files)):
        return None
    adapter, real = repository.settings("adapter_config.json"), repository.real_weights
    if repository.head or "peft_type" not in adapter:
        return None
    base = _base_of(repository, adapter)
    config, kind = base.settings("config.json"), _class_of(adapter, base)
    places = [
        f'{name} = {{"pretrained_model_name_or_path": {literal(each.id)}, "revision": {literal(each.commit)}}}'
        for name, each in (("ADAPTER", repository), ("BASE", base))
    ]
    settings = "\n".join([*places, _SETTINGS])
    if kind.endswith("ForSequenceClassification"):
        settings += '\ntext.pad_token_id = getattr(text, "pad_token_id", None) or 0  # It needs one for a batch.'
    about, imports = f"The PEFT adapter {repository.id} on {base.id}", "import peft\nimport torch\nimport transformers"
    hub = [fetching(repository, real and "adapter_model.safetensors"), fetching(base, real)]
    if real:
        require_safetensors(repository, "adapter_model")
        require_safetensors(base, "model")
        blocks = [f"{settings}\n{_REAL.format(kind=kind)}", _calls(config)]
        return written(f"{about}, at full size, with their real weights.", ["peft"], imports, *blocks, hub=hub)
    by_number = adapter.get("layers_to_transform") is not None or re.search(r"\.\d", str(adapter.get("target_modules")))
    making = "from_config" if kind.startswith("Auto") else "_from_config"
    layers = ", layers=1000" * bool(by_number or adapter.get("layer_replication"))
    building = _SMALL.format(kind=kind, making=making, layers=layers)
    blocks = [settings, SHRINK, building, _calls(config), TWIN, ENLIVEN, "enliven(**inputs()[1])"]
    imports = f"import copy\nimport math\nimport re\n\n{imports}"
    return written(f"{about}, made small, with random weights.", ["peft"], imports, *blocks, hub=hub)


def _base_of(repository: Repository, adapter: dict[str, Any]) -> Repository:
    named, revision = adapter.get("base_model_name_or_path"), adapter.get("revision")
    try:
        if not isinstance(named, str) or not named:
            raise BadInputError("Its adapter_config.json names none.")
        # Unsloth wrote its own name there, where no repository has such a branch.
        base = repository.other(f"{named}@{revision}" if revision and revision != "unsloth" else named)
        if "model_type" not in base.settings("config.json"):
            raise BadInputError(f"{base.id} is not a transformers model.")
    except BadInputError as error:
        raise BadInputError(f"The adapter {repository.id} needs its base model. {error}") from error
    return base


def _class_of(adapter: dict[str, Any], base: Repository) -> str:
    """An adapter with no task names its base's class. Only transformers is searched for it."""
    mapping = adapter.get("auto_mapping")
    if isinstance(mapping, dict) and _CLASS_NAME.fullmatch(named := str(mapping.get("base_model_class"))):
        if not str(mapping.get("parent_library")).startswith("transformers.") or named in ("None", "True", "False"):
            raise BadInputError(f"The adapter was made for a class that {base.id} brings itself. Write a script.")
        return named
    return _CLASSES.get(str(adapter.get("task_type")), "AutoModel")


def _calls(config: dict[str, Any]) -> str:
    tokens = "torch.randint(3, text.vocab_size * 3 // 4, (batch, {}))"
    if "num_mel_bins" in config and "max_source_positions" in config:
        arguments = {"input_features": "torch.randn(batch, config.num_mel_bins, 2 * config.max_source_positions)"}
    elif "num_channels" in config and "vocab_size" not in config:
        side = '*[getattr(config, "image_size", 224)] * 2'
        arguments = {"pixel_values": f"torch.randn(batch, config.num_channels, {side})"}
    else:
        padded = "(torch.arange(length) < length - 3 * torch.arange(batch)[:, None]).long()"
        arguments = {"input_ids": tokens.format("length"), "attention_mask": padded}
    if config.get("is_encoder_decoder"):
        arguments["decoder_input_ids"] = tokens.format("length - 3")
    lines = "".join(f'        "{name}": {value},\n' for name, value in arguments.items())
    return f"""\
def call(batch, length):
    return (), {{
{lines}    }}


def inputs():
    return call(2, 14)


def other_inputs():
    return call(3, 21)"""
