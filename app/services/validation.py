"""What all requests share: the words that they may use, and how a wrong one is refused."""

from collections.abc import Callable, Iterable
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, Field, WithJsonSchema
from sqlalchemy import exists, select
from sqlalchemy.orm import Session

from canitrace.app.errors import BadInputError, unknown
from canitrace.app.rules import invalid_fields
from canitrace.app.store.tables.jobs import Cell
from canitrace.app.store.tables.results import Result
from canitrace.probe.contract import Caveat, Device, Scenario
from canitrace.probe.contract.backends import BACKENDS, canonical, runnable
from canitrace.probe.contract.options import LONGEST_NAME, BadBackendError

_Model = TypeVar("_Model", bound=BaseModel)


def _one_of(kind: str, words: Iterable[str]) -> Callable[[Any], Any]:
    known = list(map(str, words))

    def check(word: Any) -> Any:
        if isinstance(word, str) and word not in known:
            raise ValueError(str(unknown(kind, word, known)))
        return word

    return check


def _as_stored(name: str) -> str:
    try:
        return canonical(name)
    except BadBackendError:
        return name


_LISTS_BACKENDS = WithJsonSchema(
    {
        "type": "string",
        "description": "A backend, alone or with options: `name[key=value,...]`.",
        "anyOf": [{"enum": list(BACKENDS)}, {"pattern": rf"^({'|'.join(BACKENDS)})\[.*\]$", "maxLength": LONGEST_NAME}],
        "examples": ["export", "compile[backend=aot_eager,dynamic=True]"],
    }
)
BackendName = Annotated[str, AfterValidator(canonical), _LISTS_BACKENDS]
# Narrows what is stored, which may name a backend that the table lacks. `check_backend_filter` refuses a typo.
BackendFilter = Annotated[str, Field(max_length=1000), AfterValidator(_as_stored), _LISTS_BACKENDS]
ScenarioName = Annotated[Scenario, BeforeValidator(_one_of("scenario", Scenario))]
# As a result's column has them, which is null in the oldest.
Caveats = Annotated[list[Caveat], BeforeValidator(lambda stored: stored or [])]
DeviceName = Annotated[Device, BeforeValidator(_one_of("device", Device))]


def check_backend_filter(session: Session, name: str | None) -> None:
    if name is None or runnable(name):
        return
    if not session.scalar(select(exists().where(Result.backend == name) | exists().where(Cell.backend == name))):
        try:
            canonical(name)
        except BadBackendError as error:
            raise BadInputError(str(error)) from error


def parse(kind: type[_Model], **fields: Any) -> _Model:
    with invalid_fields.refused(as_in_json):
        return kind.model_validate(fields)


def as_in_json(problem: invalid_fields.Problem) -> str:
    """The refusal of an unknown word says what kind it is, and needs no field."""
    message = invalid_fields.message_of(problem)
    field = invalid_fields.dotted([part for part in problem["loc"] if part not in ("body", "query", "path")])
    return f"{field}: {message}" if field and not message.startswith("Unknown") else message
