"""What the submit form and a sweep's form have in common. templates/jobs/macros.html shows these fields."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, fields
from typing import Any, Self

from starlette.datastructures import FormData

from canitrace.app.errors import BadInputError
from canitrace.app.rules.hub import is_hub_url
from canitrace.app.rules.specs import split_specs
from canitrace.app.services import environments
from canitrace.app.services.models.requests import PREFIXES, prefixed
from canitrace.app.web.context import Service
from canitrace.probe.contract import options
from canitrace.probe.contract.backends import DEFAULT_BACKENDS

_UNTICKED = ("0", "f", "false", "n", "no", "off")
_PREFIX = re.compile(rf"({'|'.join(PREFIXES)}):", re.IGNORECASE)


@dataclass
class JobFields:
    """Kept as text, so that they can be shown again as they were typed."""

    environments: list[str] = field(default_factory=list)
    more_environments: str = ""
    backends: list[str] = field(default_factory=lambda: list(DEFAULT_BACKENDS))
    more_backends: str = ""
    scenarios: list[str] = field(default_factory=lambda: ["default"])
    device: str = "cpu"
    timeout: str = ""
    fresh: bool = False
    diagnose: bool = False
    measure: bool = False
    keep: bool = False

    @classmethod
    def from_sent(cls, sent: FormData) -> Self:
        values: dict[str, Any] = {}
        for each in fields(cls):
            texts = [value for value in sent.getlist(each.name) if isinstance(value, str)]
            if each.type is bool:
                values[each.name] = any(text.lower() not in _UNTICKED for text in texts)
            elif each.type is not str:
                values[each.name] = texts
            elif texts:
                values[each.name] = texts[0]
        return cls(**values)

    def job(self, columns: Collection[str]) -> dict[str, Any]:
        """A job's request without its models. The name of one of these columns is never split, whatever it holds."""
        listed = lines_of([*self.environments, self.more_environments])
        specs = [spec for line in listed for spec in ([line] if line in columns else split_specs(line))]
        backends = [*self.backends, *filter(None, options.split(self.more_backends))]
        for chosen, noun in ((specs, "environment"), (backends, "backend"), (self.scenarios, "scenario")):
            if not chosen:
                raise BadInputError(f"Choose at least one {noun}.")
        return {
            "environments": specs,
            # Left as the form has them, they stand for each model's own default ones.
            "backends": None if set(backends) == set(DEFAULT_BACKENDS) else backends,
            "scenarios": self.scenarios,
            "device": self.device or "cpu",
            "timeout": self.timeout.strip() or None,
            "fresh": self.fresh,
            "diagnose": self.diagnose,
            "measure": self.measure,
            "keep": self.keep,
        }


def column_names(service: Service) -> Collection[str]:
    with service.database.read() as session:
        return environments.tracks(session).keys()


def named_models(text: str, kind: str | None = None) -> list[dict[str, str]]:
    """Such as `arch:bert, gpt2 hub:org/net`. A bare word is of this kind, or else of the first word's.

    Among libraries' models, it is of the last library named. Empty if there is no kind to go by.
    """
    models: list[dict[str, str]] = []
    library = ""
    for word in re.sub(r":\s+", ":", text).replace(",", " ").split():
        if prefix := _PREFIX.match(word):
            [(its_kind, word)] = prefixed(prefix[0].lower() + word[prefix.end() :]).items()
            library = prefix[0].lower() if its_kind == "library" else library
        elif is_hub_url(word):
            its_kind = "hub"
        elif kind:
            its_kind, word = kind, library * (kind == "library" and ":" not in word) + word
        else:
            return []
        kind = kind or its_kind
        models.append({its_kind: word})
    return models


def lines_of(texts: Iterable[str]) -> list[str]:
    return [line.strip() for text in texts for line in text.splitlines() if line.strip()]
