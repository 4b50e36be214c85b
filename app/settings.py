"""Every setting, read from `CANITRACE_*` environment variables. docs/settings.md describes them."""

import os
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, SecretStr, field_validator, model_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from canitrace.app.rules import invalid_fields
from canitrace.app.rules.addresses import check_web_address

CommaSeparated = Annotated[list[str], NoDecode]


def _default_home() -> Path:
    return Path(os.environ.get("XDG_DATA_HOME") or "~/.local/share") / "canitrace"


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="CANITRACE_", env_ignore_empty=True, allow_inf_nan=False)

    home: Path = Field(default_factory=_default_home)
    database_url: str | None = None
    broker_url: str | None = None
    token: SecretStr | None = None

    public: bool = False
    allowed_hosts: CommaSeparated = []
    allowed_packages: CommaSeparated = [
        "torch",
        "torchvision",
        "torchaudio",
        "transformers",
        "timm",
        "diffusers",
        "peft",
        "sentence-transformers",
        "numpy",
        "scipy",
        "pillow",
        "einops",
        "onnx",
        "onnxscript",
        "onnxruntime",
        "executorch",
        "setuptools",
        "cloudpickle",
    ]
    log_format: Literal["text", "json"] = "text"

    environments_dir: Path | None = None
    disk_budget_gb: float = Field(default=60, gt=0)
    kernel_cache: bool = True
    allow_source_builds: bool = False
    torch_index: str | None = None

    slots: int | None = Field(default=None, ge=1)
    cold: bool = False
    keep_warm_seconds: float = Field(default=600, ge=0, le=86_400)
    sandbox: Literal["auto", "require", "off"] = "auto"
    allow_unsandboxed: bool = False
    timeout_seconds: float = Field(default=300, gt=0)
    diagnosis_seconds: float = Field(default=120, gt=0)
    shrink_seconds: float = Field(default=300, gt=0)
    memory_limit_mb: int | None = Field(default=None, ge=256)
    lease_seconds: float = Field(default=30, ge=1)

    nightly: Literal["off", "paused", "on"] = "off"
    sweeps_file: Path | None = None
    webhook_url: SecretStr | None = None
    webhook_secret: SecretStr | None = None
    base_url: str | None = None
    retention_days: float = Field(default=30, ge=0, le=36_500)

    max_request_mb: float = Field(default=25, gt=0)
    max_script_mb: float = Field(default=5, gt=0)
    max_file_mb: float = Field(default=5_000, gt=0)
    max_uploads_mb: float = Field(default=20_000, gt=0)
    max_kept_mb: float = Field(default=20_000, gt=0)
    max_graph_mb: float = Field(default=64, gt=0)
    max_cells_per_job: int = Field(default=250_000, ge=1)
    max_queued_cells: int = Field(default=500_000, ge=1)
    max_failed_sign_ins: int = Field(default=20, ge=1)

    @model_validator(mode="before")
    @classmethod
    def _trimmed(cls, given: dict[str, Any]) -> dict[str, Any]:
        """A file of variables saved on Windows ends each in a carriage return, even those that are left empty."""
        trimmed = {name: value.strip() if isinstance(value, str) else value for name, value in given.items()}
        return {name: value for name, value in trimmed.items() if value != ""}

    @field_validator("home", "environments_dir", "sweeps_file")
    @classmethod
    def _absolute(cls, path: Path | None) -> Path | None:
        return path and Path(os.path.expanduser(path)).absolute()  # noqa: PTH111 (Path's raises on ~nobody)

    @field_validator("allowed_hosts", "allowed_packages", mode="before")
    @classmethod
    def _split_at_commas(cls, value: object) -> object:
        return [part.strip() for part in value.split(",") if part.strip()] if isinstance(value, str) else value

    @field_validator("webhook_url", "base_url", mode="before")
    @classmethod
    def _on_the_web(cls, url: str | None) -> str | None:
        return url and check_web_address(url)

    @field_validator("torch_index")
    @classmethod
    def _a_mirror_or_off(cls, text: str | None) -> str | None:
        if text is None or text.lower() == "off":
            return text and "off"
        if "/" not in text:
            raise ValueError("Give the address of a mirror of PyTorch's own index, or `off`.")
        return text.rstrip("/")

    @property
    def environments_folder(self) -> Path:
        return self.environments_dir or self.home / "environments"

    @property
    def max_local_mb(self) -> float:
        """For the files of a command that opens the database itself. No web process has to hold them."""
        return max(self.max_request_mb, 200)

    @property
    def clustered(self) -> bool:
        """Whether workers may be on other machines than this process."""
        return self.broker_url is not None


def load_settings() -> Settings:
    with invalid_fields.refused(invalid_fields.naming(lambda location: f"CANITRACE_{str(location[0]).upper()}")):
        return Settings()
