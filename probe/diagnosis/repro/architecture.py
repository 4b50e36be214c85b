"""The script that a transformers model would have had: its config, its class and its inputs."""

from __future__ import annotations

import copy
import sys
import textwrap
from collections.abc import Mapping
from typing import Any

import torch

from ...contract import CellRequest, Device, ModelSource, Scenario
from ...models.hf.config_parts import is_config, parts_of
from ...models.hf.configs import load_config
from ...models.hf.heads import remote_reference
from ...models.hf.repository_files import code_commit
from ...models.hf.subjects import decode_prompts
from ...models.subject import Subject
from ...source.literals import UnwritableError, bracketed, literal, quoted

# These describe a checkpoint, and change nothing in the model.
_BOOKKEEPING = {"architectures", "auto_map", "transformers_version", "model_type", "label2id", "id2label"}
STRONGER_WEIGHTS = """\
# The usual initialisation is so small that it can hide a difference.
for parameter in model.parameters():
    if parameter.dim() > 1:
        torch.nn.init.normal_(parameter, std=parameter.shape[1:].numel() ** -0.5)
    elif not parameter.max() > parameter.min():
        parameter.data = parameter.nan_to_num() + 0.1 * torch.rand_like(parameter)"""


def script_for(request: CellRequest, subject: Subject) -> str:
    example, others = subject.inputs(), subject.other_inputs()
    prompts = decode_prompts(request.model, request.folder) if request.scenario is Scenario.DECODE else []
    functions = {"inputs": example, **{f"other_input_{number}": call for number, call in enumerate(others, 1)}}
    bodies = {name: _inputs(call.kwargs, prompts, request.device) for name, call in functions.items()}
    definitions = [f"def {name}():\n{textwrap.indent(body, '    ')}" for name, body in bodies.items()]
    return "\n\n\n".join([_model(request.model, subject), *definitions])


def without_unused_inputs(script: str, check: str) -> str:
    blocks = script.split("\n\n\n")
    names = [block.removeprefix("def ").partition("(")[0] if block.startswith("def other_") else "" for block in blocks]
    return "\n\n\n".join(block for name, block in zip(names, blocks) if not name or f"{name}()" in check)


def _model(source: ModelSource, subject: Subject) -> str:
    model, name = subject.model, type(subject.model).__name__
    repository = f"{quoted(source.hub_id or '')}, revision={literal(source.hub_commit)}"
    imports, lines = [], ["torch.manual_seed(0)"]
    if _is_remote(type(model)):
        imports.append("from transformers.dynamic_module_utils import get_class_from_dynamic_module")
        reference = remote_reference(load_config(source, "")[0], source.head) or ""
        lines.append(f"{name} = get_class_from_dynamic_module({quoted(reference)}, {repository}{_pinned(reference)})")
    else:
        imports.append(_import(type(model)))
    if source.real_weights and not subject.weightless:
        lines.append(f"model = {name}.from_pretrained({repository}, use_safetensors=True).float().eval()")
        return "\n".join(["import torch", *imports, "", *lines])
    if _is_remote(type(model.config)):
        imports.append("from transformers import AutoConfig")
        loaded = load_config(source, "")[0]
        pinned = _pinned(loaded.auto_map["AutoConfig"])
        lines.append(f"config = AutoConfig.from_pretrained({repository}, trust_remote_code=True{pinned})")
        lines += _corrections(loaded, model.config)
    else:
        imports.append(_import(type(model.config)))
        lines += config_lines(model.config)
    dtype = next((item.dtype for item in model.parameters() if item.is_floating_point()), torch.float32)
    if subject.weightless:
        lines += ['with torch.device("meta"):', f"    model = {name}._from_config(config).eval()"]
        lines += ["for parameter in model.parameters():", f"    parameter.data = parameter.data.to({dtype})"]
        lines.append('model.to("meta")')
    else:
        lines.append(f"model = {name}._from_config(config).float().eval()")
    return "\n".join(["import torch", *_merged(imports), "", *lines])


def _pinned(reference: str) -> str:
    commit = code_commit(reference)
    return f", code_revision={quoted(commit)}" if commit else ""


def _is_remote(cls: type) -> bool:
    return cls.__module__.startswith("transformers_modules")


def _import(cls: type) -> str:
    exported = getattr(sys.modules["transformers"], cls.__name__, None) is cls
    return f"from {'transformers' if exported else cls.__module__} import {cls.__name__}"


def _merged(imports: list[str]) -> list[str]:
    names: dict[str, list[str]] = {}
    for line in sorted(imports):
        module, _, name = line.partition(" import ")
        names.setdefault(module, []).append(name)
    return [f"{module} import {', '.join(found)}" for module, found in names.items()]


def config_lines(config: Any) -> list[str]:
    """The constructor's call, and then whatever a trial of that call shows it not to set."""
    cls = type(config)
    try:
        fields = _changed_fields(config, _default(cls))
        rebuilt = cls(**copy.deepcopy(fields))
    except Exception:
        fields, rebuilt = {}, cls()
    call = bracketed(f"config = {cls.__name__}(", (f"{key}={literal(value)}" for key, value in fields.items()), ")")
    return [call, *_corrections(rebuilt, config)]


def _default(cls: type) -> Any:
    try:
        return cls()
    except Exception:
        return None


def _changed_fields(config: Any, default: Any) -> dict[str, Any]:
    usual, fields = vars(default) if default else {}, dict[str, Any]()
    for key, value in _settings(config).items():
        if is_config(value):
            inner = _changed_fields(value, _default(type(value)))
            fields[key] = {"model_type": value.model_type, **inner} if value.model_type else inner
        elif key not in usual or usual[key] != value:
            fields[key] = value
    if len(getattr(config, "id2label", None) or ()) != len(getattr(default, "id2label", None) or ()):
        fields["num_labels"] = len(config.id2label or ())
    return fields


def _settings(config: Any) -> dict[str, Any]:
    return {
        key: value
        for key, value in vars(config).items()
        if key.isidentifier() and key not in _BOOKKEEPING and not key.startswith("_")
        if is_config(value) or _is_writable(value)
        if key not in ("dtype", "torch_dtype") or value not in (None, torch.float32)
    }


def _is_writable(value: Any) -> bool:
    try:
        literal(value)
    except UnwritableError:
        return False
    return True


def _corrections(rebuilt: Any, config: Any) -> list[str]:
    built = {part.path: vars(part.config) for part in parts_of(rebuilt)}
    wanted = {part.path: {**_settings(part.config), **_private_sizes(part.config)} for part in parts_of(config)}
    return [
        f"config.{path}{key} = {literal(value)}"
        for path, fields in wanted.items()
        for key, value in fields.items()
        if path in built and not is_config(value) and built[path].get(key, NotImplemented) != value
    ]


def _private_sizes(config: Any) -> dict[str, Any]:
    """Some configs keep a shrunk field behind a property, as backbones do their `_out_features`."""
    private = {key: value for key, value in vars(config).items() if key.startswith("_")}
    return {key: value for key, value in private.items() if type(value) in (int, list, tuple) and _is_writable(value)}


def _inputs(kwargs: Mapping[str, Any], prompts: list[dict[str, Any]], device: Device) -> str:
    lines, stand_ins = [], {}
    if prompts:
        batch = next(len(value) for name, value in kwargs.items() if name.endswith("input_ids"))
        prompt = next(
            call
            for call in prompts
            if len(call["decoder_input_ids" if "decoder_input_ids" in call else "input_ids"]) == batch
        )
        lines.append(f"prompt = {literal({**prompt, 'use_cache': True, 'return_dict': True})}")
        if device is not Device.CPU:
            moved = "value.to(model.device) if torch.is_tensor(value) else value"
            lines.append(f"prompt = {{name: {moved} for name, value in prompt.items()}}")
        lines += ["with torch.no_grad():", "    earlier = model(**prompt)"]
        for name, value in kwargs.items():
            if name == "encoder_outputs":
                stand_ins[id(value)] = "(earlier.encoder_last_hidden_state,)"
            elif name not in prompt and not isinstance(value, (torch.Tensor, bool)):
                stand_ins[id(value)] = f"earlier.{name}"
    text = "\n".join([*lines, f"return (), {literal(dict(kwargs), stand_ins)}"])
    return f"torch.manual_seed(1)\n{text}" if "torch.rand" in text or ".uniform_" in text else text
