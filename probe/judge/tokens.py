"""Under `generate`: whether captured code gave each token, and how often torch.compile compiled for it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from ..backends.base import Token
from ..contract import Occasion
from ..models.generation.ways import TOKENS
from ..models.trials import Trial

COMPILES = "compiles by token"
Tokens = Mapping[Trial, Sequence[Token]]


def counts(tokens: Sequence[Token]) -> str:
    return ", ".join(str(token.compiles) for token in tokens)


def never_settles(tokens: Sequence[Token]) -> bool:
    """Whether each token after the prompt was compiled for. A longer text would then pass dynamo's limit."""
    return len(tokens) == TOKENS and all(token.compiles for token in tokens[1:])


def first_uncaptured(tokens: Sequence[Token]) -> int | None:
    return next((token.number for token in tokens if not token.ran), None) if tokens else 1


def compiles_in_brief(tokens: Tokens) -> str:
    """For the first generation with each kind of cache."""
    example = next(iter(tokens.values()))
    static = [each for trial, each in tokens.items() if trial.occasion is Occasion.STATIC_CACHE and each][:1]
    return f"{COMPILES}: {counts(example)}" + "".join(f"; with a static cache: {counts(it)}" for it in static)
