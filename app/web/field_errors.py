"""What is wrong with a form's fields, in the words of the page and not those of the JSON behind it."""

from typing import Any, TypeVar

from pydantic import BaseModel

from canitrace.app.rules import invalid_fields

_Model = TypeVar("_Model", bound=BaseModel)
# Where a field's label is not its name.
_LABELS = {
    "timeout": "Seconds for each cell",
    "max_calls": "Most calls",
    "cron": "Cron line",
    "more_backends": "Backends with options",
    "timezone": "Time zone",
    "link": "Upstream issue",
    "hold": "Hold the other package at",
    "package": "Releases of",
    "requirements": "Extra packages",
    "stored_models": "Other models",
    "kept": "Models that came with the sweep",
    "fresh": "Reuse no stored result",
    "spec": "Environment",
    "q": "Search",
}
# By pydantic's type of error, filled in from its context.
_DEMANDS = {
    "missing": "must be given",
    "float_parsing": "must be a number",
    "finite_number": "must be a number",
    "int_parsing": "must be a whole number",
    "int_parsing_size": "must be a smaller number",
    "bool_parsing": "must be true or false",
    "greater_than": "must be more than {gt:,.0f}",
    "greater_than_equal": "must be {ge:,.0f} or more",
    "less_than": "must be less than {lt:,.0f}",
    "less_than_equal": "must be at most {le:,.0f}",
    "string_too_short": "must not be empty",
    "string_too_long": "must have at most {max_length:,} characters",
    "too_short": "must list at least {min_length:,}",
    "too_long": "must list at most {max_length:,}",
    "enum": "must be {expected}",
    "literal_error": "must be {expected}",
}


def parse_form(kind: type[_Model], **fields: Any) -> _Model:
    with invalid_fields.refused(as_on_the_page):
        return kind.model_validate(fields)


def label_of(name: str) -> str:
    return _LABELS.get(name) or name.replace("_", " ").capitalize()


def as_on_the_page(problem: invalid_fields.Problem) -> str:
    name = next((part for part in reversed(problem["loc"]) if isinstance(part, str)), "")
    label = f"“{label_of(name)}”"
    if problem["type"] == "value_error":
        # Ours, and a sentence already.
        sentence = invalid_fields.message_of(problem)
        return sentence if name in ("", "job", "models") or sentence.startswith("Unknown") else f"{label}: {sentence}"
    demand = _DEMANDS.get(problem["type"], "is not valid").format(**problem.get("ctx", {}))
    given = problem.get("input")
    return f"{label} {demand}" + (f", not {given!r}." if isinstance(given, str) and 0 < len(given) <= 40 else ".")
