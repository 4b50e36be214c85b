"""A sweep as the browser, REST and a sweeps file ask for it."""

from collections.abc import Callable
from typing import Annotated, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator

from canitrace.app.errors import BadInputError
from canitrace.app.rules.addresses import check_web_address
from canitrace.app.rules.schedules import check_cron, check_timezone
from canitrace.app.rules.text import is_plain_line
from canitrace.app.services.jobs.requests import JobRequest
from canitrace.app.services.models.requests import ModelRequest

DEFAULT_SAMPLE = 20


def _checked_by(check: Callable[[str], str]) -> AfterValidator:
    def validate(text: str) -> str:
        try:
            return check(text)
        except BadInputError as error:
            raise ValueError(str(error)) from error

    return AfterValidator(validate)


def _one_line(text: str) -> str:
    if not 0 < len(text.strip()) <= 200 or not is_plain_line(text):
        raise BadInputError("A name is one line of 1 to 200 characters.")
    return text.strip()


Name = Annotated[str, _checked_by(_one_line)]


class SweepJob(JobRequest):
    """A job, whose `environments` may also hold `last:N`."""

    models: list[ModelRequest] = Field(default=[])
    stored_models: list[Name] = Field(default=[], description="Models by name, as they are at each run.")

    @model_validator(mode="after")
    def _has_a_model(self) -> Self:
        if not self.models and not self.stored_models:
            raise ValueError("A sweep needs at least one model in `models` or `stored_models`.")
        if any(model.same_archive for model in self.models):
            raise ValueError("Each model of a sweep needs its own `archive`, as it is run even if another cannot be.")
        return self


class StoredSweepJob(SweepJob):
    """As a sweep has it. It may name a backend that this canitrace lacks."""

    backends: list[str] | None = Field(default=None, description="Null or empty: the default ones.")


class SweepRequest(BaseModel):
    model_config = ConfigDict(extra="forbid")

    name: Name
    cron: Annotated[str, _checked_by(check_cron)] = Field(examples=["0 3 * * *"])
    timezone: Annotated[str, _checked_by(check_timezone)] = "UTC"
    job: SweepJob
    sample: int = Field(default=DEFAULT_SAMPLE, ge=0, le=10_000, description="Unchanged cells to run again each time.")
    paused: bool | None = Field(default=None, description="Left out, an existing sweep stays as it is.")
    webhook: Annotated[str, AfterValidator(lambda text: text.strip() and check_web_address(text))] | None = Field(
        default=None, description="For admins. Left out, it stays as it is; an empty one removes it."
    )


NIGHTLY = SweepRequest(
    name="nightly",
    cron="0 3 * * *",
    job=SweepJob(models=[ModelRequest(suite="examples"), ModelRequest(suite="popular")], environments=["last:4"]),
)
