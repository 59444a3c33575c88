"""Who may call the server."""

import ipaddress
import secrets
from typing import Any

from fastapi import HTTPException, Request


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def check_origin(request: Request, api_key: str | None) -> None:
    """Without a key, refuse what a web page sends: from its own origin, or by a name that it points here."""
    if not api_key and ("origin" in request.headers or not is_loopback(request.url.hostname or "")):
        raise HTTPException(403, "Without an API key, this server answers only programs on its own machine.")


def check_key(fields: dict[str, Any], api_key: str | None, is_needed: bool = False) -> None:
    if is_needed and not api_key:
        raise HTTPException(403, "Suggestions need an API key. Start the server with one.")
    if api_key and not secrets.compare_digest(str(fields.get("api_key")).encode(), api_key.encode()):
        raise HTTPException(403, "Invalid API key.")
