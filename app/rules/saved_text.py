"""Text files as editors save them."""

import json

from app.errors import BadInputError


def decode(content: bytes, name: str) -> str:
    """UTF-8, 16 or 32, with or without a byte order mark."""
    try:
        return content.decode(json.detect_encoding(content))
    except UnicodeDecodeError as error:
        line = content[: error.start].count(b"\n") + 1
        raise BadInputError(f"{name}, line {line}: this is not UTF-8 text. Save the file as UTF-8.") from error
