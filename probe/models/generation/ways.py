"""The ways in which a model might be made to generate, the likeliest first."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from ..sizes import Symbolic, sizes_that_differ
from ..subject import Call, NotAvailableError
from .loop import generating
from .prompts import takes_settings, transformers_parts
from .steps import step_of, through

# torch.compile is expected to compile for the prompt and for two more, and the rest show whether it then stops.
TOKENS = 6
STATIC = {"cache_implementation": "static"}
_GREEDY = {"do_sample": False, "num_beams": 1, "num_return_sequences": 1, "use_cache": True}


@dataclass(frozen=True)
class Way:
    # The keywords of `generating`.
    keywords: Mapping[str, Any]
    # Whether the backend gets one step on tensors, and not the model's own forward.
    stepwise: bool
    adaptations: tuple[str, ...] = ()

    @property
    def part(self) -> str:
        return str(self.keywords.get("part", ""))

    @property
    def start(self) -> int:
        """The first token that captured code gives."""
        return 2 if self.stepwise else 1

    @property
    def is_static(self) -> bool:
        return STATIC.items() <= self.keywords.items()

    def generating(self, model: Any, forward: Any = None, start: int = 1) -> Callable[..., Any]:
        run: Callable[..., Any] = generating(model, forward, start, **self.keywords)
        return run

    def with_step(self, model: Any, step: Any, program: Callable[..., Any]) -> Callable[..., Any]:
        return self.generating(model, through(step, program), self.start)

    def step(self, model: Any, prompt: Call) -> tuple[Any, Call, Symbolic | None]:
        """The module to capture, its example, and the sizes that grow from token to token."""

        def generate_with(forward: Any) -> None:
            self.generating(model, forward, self.start)(*prompt.args, **prompt.kwargs)

        step, examples = step_of(model.get_submodule(self.part), generate_with)
        calls = [Call(tensors, {}) for tensors in examples]
        if not (sizes := sizes_that_differ(calls[1], calls)):
            return step, calls[1], None
        symbolic = Symbolic(sizes)
        symbolic.largest = dict(zip([size.name for size in sizes], symbolic.values(calls[-1])))
        return step, calls[1], symbolic


def require_generate(model: Any, *, is_script: bool) -> None:
    name = getattr(model, "__name__", type(model).__name__)
    has_method = hasattr(model, "get_submodule") and callable(getattr(model, "generate", None))
    if not has_method or not getattr(model, "can_generate", lambda: True)():
        advice = "`model` must be a module with a `generate` method" if is_script else "name a head such as causal-lm"
        raise NotAvailableError(f"{name} cannot generate: {advice}")
    if not takes_settings(model) and "max_new_tokens" not in inspect.signature(model.generate).parameters:
        raise NotAvailableError(f"{name}.generate takes no `max_new_tokens`, so it cannot be asked for {TOKENS} tokens")


def ways_of(model: Any, *, stepwise: bool, needs_static: bool) -> Iterator[Way]:
    if not takes_settings(model):
        yield Way({"max_new_tokens": TOKENS}, stepwise)
        return
    parts = transformers_parts(model)
    outermost = next(iter(parts.values()))
    usual = outermost.generation_config
    settings: dict[str, Any] = {"max_new_tokens": TOKENS, "min_new_tokens": TOKENS, **_GREEDY}
    # With a static cache on a GPU, transformers would compile both eager and the program by itself.
    settings.update({"disable_compile": True} if hasattr(usual, "disable_compile") else {})
    if (ends := usual.eos_token_id) is not None:
        settings["ends"] = [int(end) for end in ends] if isinstance(ends, (list, tuple)) else [int(ends)]
    notes: tuple[str, ...] = ("use_cache is turned on",) * (usual.use_cache is False)
    if outermost.config.is_encoder_decoder and usual.decoder_start_token_id is None and usual.bos_token_id is None:
        settings["decoder_start_token_id"] = start = usual.pad_token_id or 0
        notes += (f"the config has no decoder_start_token_id, so it is {start}",)
    caches: list[tuple[dict[str, Any], tuple[str, ...]]] = [({}, ())]
    if needs_static and stepwise and _has_windows(outermost.config):
        note = "the cache's sliding layers are as long as the others, as in transformers' own recipe for export"
        caches.insert(0, ({**STATIC, "full_length": True}, (note,)))
    elif needs_static:
        caches.insert(0, (STATIC, ()))
    for cache, about_cache in caches:
        for route, about_route in _routes(model, parts):
            yield Way({**route, **settings, **cache}, stepwise, (*notes, *about_route, *about_cache))


def _routes(model: Any, parts: Mapping[str, Any]) -> Iterator[tuple[dict[str, Any], tuple[str, ...]]]:
    yield {}, ()
    for path in filter(None, parts):
        yield {"part": path}, (f"generate calls the submodule {path}, so that is what is captured",)
    mixin = sys.modules["transformers.generation.utils"].GenerationMixin
    if "" in parts and type(model).generate is not mixin.generate:
        yield {"plain": True}, (f"transformers' usual generate is called, and not {type(model).__name__}'s own",)


def _has_windows(config: Any) -> bool:
    if not hasattr(sys.modules.get("transformers.cache_utils"), "StaticSlidingWindowLayer"):
        return False
    text = config.get_text_config(decoder=True)
    if kinds := getattr(text, "layer_types", None):
        return bool({"sliding_attention", "chunked_attention"} & set(kinds))
    return bool(getattr(text, "sliding_window", None) or getattr(text, "attention_chunk_size", None))
