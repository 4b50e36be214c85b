"""What a submitter asks for. The browser, REST and the command line all make these."""

from pydantic import BaseModel, ConfigDict, Field

from canitrace.app.services.models.requests import ModelRequest
from canitrace.app.services.validation import BackendName, DeviceName, ScenarioName
from canitrace.probe.contract import Device


class JobRequest(BaseModel):
    model_config = ConfigDict(extra="forbid")

    models: list[ModelRequest] = Field(min_length=1, examples=[[{"architecture": "qwen3"}]])
    environments: list[str] = Field(
        default=["latest"], min_length=1, max_length=100, examples=[["2.8", "torch==2.7.1,transformers==4.57.3"]]
    )
    backends: list[BackendName] | None = Field(default=None, description="Left out or empty: the default ones.")
    scenarios: list[ScenarioName] | None = Field(default=None, description="Left out or empty: `default`.")
    device: DeviceName = Device.CPU
    timeout: float | None = Field(default=None, gt=0, le=86_400, description="Seconds for each cell.")
    fresh: bool = Field(default=False, description="Reuse no stored result.")
    diagnose: bool = Field(default=False, description="For each finding, try workarounds and look for the culprit.")
    keep: bool = Field(default=False, description="Keep the file of each program, for `/results/{id}/artifact`.")
    measure: bool = Field(default=False, description="Time each program that agrees with eager against it.")
