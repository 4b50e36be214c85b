"""Validators for plain dataclasses. Some take 20 ms to build, so each is built once, and only if a command needs it."""

from collections.abc import Hashable
from functools import cache
from typing import Any, TypeVar, cast

from pydantic import TypeAdapter

_Kind = TypeVar("_Kind")


def adapter_of(kind: type[_Kind]) -> TypeAdapter[_Kind]:
    return _built(cast(Hashable, kind))


@cache
def _built(kind: Any) -> TypeAdapter[Any]:
    return TypeAdapter(kind)
