"""What the filters of every list have in common. They arrive in a page's address or a REST call's."""

from typing import Annotated, Any

from pydantic import BaseModel, Field, model_validator

MOST_ON_A_PAGE = 1000
Offset = Annotated[int, Field(ge=0, le=10**12, description="How many items to pass over.")]


class Filters(BaseModel):
    @model_validator(mode="before")
    @classmethod
    def _blank_is_unset(cls, fields: Any) -> Any:
        """A form sends its empty fields too."""
        return {name: value for name, value in fields.items() if value != ""} if isinstance(fields, dict) else fields


class Paged(Filters):
    limit: int | None = Field(default=None, ge=1, le=MOST_ON_A_PAGE, description="The most items on one page.")
    offset: Offset = 0


def has_words(text: str, search: str) -> bool:
    folded = text.casefold()
    return all(word in folded for word in search.casefold().split())
