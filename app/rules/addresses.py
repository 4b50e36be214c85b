"""Web addresses that users give."""

from urllib.parse import urlsplit


def is_web_address(url: str) -> bool:
    try:
        parts = urlsplit(url)
        sound = parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False
    return sound and url.isprintable() and len(url) <= 2000


def check_web_address(text: str) -> str:
    """For pydantic. The message leaves the address out, as a webhook's is a secret."""
    if " " in text.strip() or not is_web_address(text.strip()):
        raise ValueError("Give an address that starts with http:// or https:// and names a host.")
    return text.strip()
