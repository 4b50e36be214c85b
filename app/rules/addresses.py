"""Web addresses that users give."""

from urllib.parse import urlsplit


def check_web_address(text: str) -> str:
    """For pydantic. The message leaves the address out, as a webhook's is a secret."""
    url = text.strip()
    try:
        parts = urlsplit(url)
        sound = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        sound = False
    if not sound or not url.isprintable() or " " in url or len(url) > 2000:
        raise ValueError("Give an address that starts with http:// or https:// and names a host.")
    return url
