"""A sweep's form: what was typed, kept as text so that it can be shown again, and the sweep that it asks for."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

from canitrace.app.errors import BadInputError
from canitrace.app.services.models.requests import PREFIXES, ModelRequest
from canitrace.app.services.sweeps.requests import DEFAULT_SAMPLE, NIGHTLY, SweepJob, SweepRequest
from canitrace.app.services.sweeps.views import SweepDetail
from canitrace.app.web.field_errors import label_of, parse_form
from canitrace.app.web.pages.job_fields import JobFields, lines_of, named_models
from canitrace.probe.contract import Scenario
from canitrace.probe.contract.backends import DEFAULT_BACKENDS


@dataclass
class SweepForm(JobFields):
    name: str = ""
    cron: str = ""
    timezone: str = ""
    suites: list[str] = field(default_factory=list)
    models: str = ""
    # The labels of the models in `unwritable` that stay.
    kept: list[str] = field(default_factory=list)
    sample: str = ""
    webhook: str = ""
    # The version of the sweep that the edit began from.
    seen: str = ""

    @classmethod
    def new(cls) -> Self:
        job = _job_fields(NIGHTLY.job)
        job["suites"] = []
        return cls(cron=NIGHTLY.cron, timezone="UTC", sample=str(DEFAULT_SAMPLE), **job)

    @classmethod
    def of(cls, sweep: SweepDetail) -> Self:
        schedule = sweep.model_dump(include={"name", "cron", "timezone"})
        return cls(
            **schedule,
            sample=str(sweep.sample),
            webhook=sweep.webhook or "",
            seen=sweep.version,
            **_job_fields(sweep.job),
        )

    def unlike(self, stored: Self) -> dict[str, str]:
        """By label, what is stored in each field that differs from this form's."""
        ours, theirs = ({name: _shown(value) for name, value in vars(form).items()} for form in (self, stored))
        return {label_of(name): text for name, text in theirs.items() if text != ours[name]}

    def request(self, columns: Collection[str], earlier: Sequence[ModelRequest], with_webhook: bool) -> SweepRequest:
        models: list[Any] = [{"suite": name} for name in self.suites]
        stored = []
        for line in lines_of([self.models]):
            if named := named_models(line):
                models += named
            else:
                stored.append(line)
        models += [model for model in earlier if model.label in self.kept]
        if not models and not stored:
            raise BadInputError("Choose at least one model.")
        return parse_form(
            SweepRequest,
            name=self.name,
            cron=self.cron,
            timezone=self.timezone.strip() or "UTC",
            sample=self.sample.strip() or DEFAULT_SAMPLE,
            webhook=self.webhook if with_webhook else None,
            job=self.job(columns) | {"models": models, "stored_models": stored},
        )


def unwritable(job: SweepJob) -> list[ModelRequest]:
    """Models that no line can stand for: a script or config of the sweep's own, or one with options."""
    return [model for model in job.models if not set(model.model_dump(exclude_defaults=True)) <= {*PREFIXES.values()}]


def _job_fields(job: SweepJob) -> dict[str, Any]:
    kept = unwritable(job)
    plain = [model for model in job.models if model not in kept]
    return {
        **job.model_dump(mode="json", include={"device", "fresh", "diagnose", "measure", "keep"}),
        "suites": [model.suite for model in plain if model.suite],
        "models": "\n".join([*(model.label for model in plain if not model.suite), *job.stored_models]),
        "kept": [model.label for model in kept],
        "environments": ["\n".join(job.environments)],
        "backends": list(job.backends or DEFAULT_BACKENDS),
        "scenarios": [each.value for each in job.scenarios or [Scenario.DEFAULT]],
        "timeout": f"{job.timeout:g}" if job.timeout else "",
    }


def _shown(value: str | bool | list[str]) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return ", ".join(lines_of([value] if isinstance(value, str) else sorted(value))) or "none"
