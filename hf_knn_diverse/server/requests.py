"""Reading a request's fields, within the limits."""

import json
from typing import Any

from fastapi import HTTPException, Request

MOST_BODY_BYTES = 2**20
MOST_CHARACTERS = 50_000  # of all the texts of a request, times its candidates
MOST_TEXTS = 500
MOST_ALTERNATIVES = 19


async def fields_of(request: Request) -> dict[str, Any]:
    """From JSON, a form or the query. A repeated `q` is a list."""
    too_large = HTTPException(413, f"The request is over the limit of {MOST_BODY_BYTES:,} bytes.")
    if int(request.headers.get("content-length", 0)) > MOST_BODY_BYTES:
        raise too_large
    body = b""
    async for chunk in request.stream():
        if len(body := body + chunk) > MOST_BODY_BYTES:
            raise too_large
    if "json" in request.headers.get("content-type", ""):
        try:
            fields = json.loads(body)
            json.dumps(fields, ensure_ascii=False).encode()  # JSON lets half an emoji through
            return {**fields}
        except (ValueError, TypeError, RecursionError) as error:
            raise HTTPException(400, "The body is not a JSON object.") from error

    async def receive() -> dict[str, Any]:
        return {"type": "http.request", "body": body}

    async with Request(request.scope, receive).form(max_files=0) as form:
        items = [*request.query_params.multi_items(), *form.multi_items()]
    texts = [value for name, value in items if name == "q"]
    return dict(items) | ({"q": texts} if len(texts) > 1 else {})


def text_field(fields: dict[str, Any], name: str, default: str | None = None) -> str:
    value = fields.get(name) or default
    if not isinstance(value, str):
        raise HTTPException(400, f"Invalid request: missing {name} parameter.")
    return value


def texts_of(fields: dict[str, Any]) -> list[str]:
    texts: list[Any] = given if isinstance(given := fields.get("q"), list) else [given]
    if not all(isinstance(text, str) for text in texts):
        raise HTTPException(400, "Invalid request: q must be a text, or a list of texts.")
    if len(texts) > MOST_TEXTS:
        raise HTTPException(413, f"The request has {len(texts):,} texts, and the limit is {MOST_TEXTS}.")
    return texts


def alternatives_of(fields: dict[str, Any]) -> int:
    allowed = [str(count) for count in range(MOST_ALTERNATIVES + 1)]
    if (given := str(fields.get("alternatives") or 0)) not in allowed:
        raise HTTPException(400, f"alternatives must be a whole number from 0 to {MOST_ALTERNATIVES}.")
    return int(given)


def check_size(texts: list[str], candidates: int) -> None:
    if (size := candidates * sum(map(len, texts))) > MOST_CHARACTERS:
        raise HTTPException(
            413,
            f"The characters times the candidates come to {size:,}, and the limit is {MOST_CHARACTERS:,}.",
        )
