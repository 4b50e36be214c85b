"""A model that has been checked, but not yet stored."""

import dataclasses
import json
from dataclasses import dataclass, field
from functools import cached_property

from canitrace.app.rules.outside import Outside
from canitrace.app.store.blobs import digest_of
from canitrace.probe.contract import ModelKind, ModelSource


@dataclass(frozen=True)
class Draft:
    name: str
    source: ModelSource
    files: dict[str, bytes] = field(default_factory=dict)
    requirements: list[str] = field(default_factory=list)
    repositories: list[str] = field(default_factory=list)
    # The contents of the private wheels that `requirements` names by digest.
    wheels: list[bytes] = field(default_factory=list)
    # An admin who only names a stored model has not read its code, so this goes by who sent the files.
    from_admin: bool = False
    sender_id: int | None = None
    # One of a built-in suite, whose row belongs to nobody.
    built_in: bool = False
    # Set if it was read from the store. Running it then changes no model's current revision.
    revision_id: int | None = None
    # Set with it, so that the files need not be read.
    stored_digest: str | None = None
    outside: Outside = field(default_factory=Outside)

    @property
    def runs_user_code(self) -> bool:
        # A library's script is ours, but what it reads in a hub repository may name modules to import.
        is_ours = self.source.library and not self.source.hub_id
        return (self.source.kind is ModelKind.SCRIPT and not is_ours) or self.source.remote_code or self.source.saved

    @property
    def is_trusted(self) -> bool:
        return self.from_admin or not self.runs_user_code

    @cached_property
    def file_digests(self) -> dict[str, str]:
        return {name: digest_of(content) for name, content in sorted(self.files.items())}

    @cached_property
    def digest(self) -> str:
        if self.stored_digest:
            return self.stored_digest
        # Unset options are left out, so that adding one to ModelSource does not make every model a new revision.
        given = dataclasses.asdict(self.source)
        source = {name: value for name, value in given.items() if value and value != getattr(ModelSource, name, None)}
        parts = [source, self.file_digests, self.requirements, self.repositories]
        return digest_of(json.dumps([*parts, dataclasses.asdict(self.outside)] if self.outside else parts).encode())
