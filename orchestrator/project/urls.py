"""Checking the server URLs that users give. An error never quotes the URL, which may contain a key."""

import re
from functools import lru_cache
from ipaddress import ip_address
from urllib.parse import urlsplit


# Every run checks its back ends' addresses again.
@lru_cache(maxsize=64)
def url_fault(url: str, example: str) -> str | None:
    """Why this is not a plain HTTP address, as the rest of a sentence."""
    try:
        parts = urlsplit(url)
        whole = parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        whole = False
    if not whole or re.search(r"[^!-~]|\\", url):
        return f"must be a full URL, such as {example}"
    if "@" in parts.netloc or re.search("[?#]", url):
        return "may have no user name, password, query or fragment; the key comes from the environment"
    return None


def is_loopback(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    try:
        return host == "localhost" or ip_address(host).is_loopback
    except ValueError:
        return False
