"""The fields of a model request that tell of its project and of the files that are not in its archive."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Self

from pydantic import BaseModel, ConfigDict, Field, PrivateAttr

from canitrace.app.rules.outside import MOST_FILES

Digest = Annotated[str, Field(pattern="^[0-9a-f]{64}$")]


class ProjectPlace(BaseModel):
    """With this, the archive is the project's root. Paths are relative to that."""

    model_config = ConfigDict(extra="forbid")

    script: str = Field(description="Where the script is.", examples=["checks/net.py"])
    import_paths: list[str] = Field(default=["."], min_length=1, max_length=100, examples=[["src", "."]])
    runs_in_own_folder: bool = Field(default=False, description="Otherwise the root is its working folder.")
    folders: list[str] = Field(default=[], max_length=MOST_FILES, description="Made, even if they hold no file.")


@dataclass(frozen=True)
class OnDisk:
    """Files of the machine that makes the request, by their paths in the model's folder."""

    files: Mapping[str, Path] = field(default_factory=dict)
    # Those that a server is to be sent.
    named: tuple[str, ...] = ()
    large_unsent: tuple[str, ...] = ()
    cut_short: bool = False


class CarriesFiles(BaseModel):
    project: ProjectPlace | None = None
    same_archive: bool = Field(default=False, description="It has the `archive` that last came before it in the job.")
    large_files: dict[str, Digest] = Field(
        default={}, max_length=MOST_FILES, description="By path, the SHA-256 of a file that this token has uploaded."
    )
    unsent: list[str] = Field(
        default=[], max_length=MOST_FILES, description="Files that were left out. Reading one is an `error`."
    )
    incomplete: bool = Field(default=False, description="Large files were left out, which its results then say.")

    # No field, so that nothing which arrives as JSON can name a path on the machine that reads it.
    _on_disk: OnDisk | None = PrivateAttr(default=None)

    @property
    def on_disk(self) -> OnDisk | None:
        return self._on_disk

    def with_on_disk(self, on_disk: OnDisk | None) -> Self:
        changed = self.model_copy()
        changed._on_disk = on_disk
        return changed

    def as_uploaded(self, digests: Mapping[str, str]) -> Self:
        """For workers elsewhere, once the named files have been uploaded."""
        unsent = [name for name in self.unsent if name not in digests]
        return self.model_copy(update={"large_files": {**self.large_files, **digests}, "unsent": unsent}).with_on_disk(
            None
        )
