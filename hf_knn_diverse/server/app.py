"""The routes: `/translate`, `/languages` and `/suggest`."""

import asyncio
import logging
import queue
import traceback
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from itertools import islice
from typing import Any

import langcodes
from fastapi import FastAPI, HTTPException, Request
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException as AnyHTTPException

from hf_knn_diverse.errors import UserError
from hf_knn_diverse.results import Translation
from hf_knn_diverse.server import access, requests
from hf_knn_diverse.server.html import HtmlText
from hf_knn_diverse.server.queue import WorkQueue
from hf_knn_diverse.text.languages import normalize, same_language
from hf_knn_diverse.text.source_text import normalized
from hf_knn_diverse.translator import DiverseTranslator

logger = logging.getLogger(__name__)


def create_app(translators: Sequence[DiverseTranslator], api_key: str | None = None) -> FastAPI:
    """Each translator serves its store's language pair."""
    pairs = {(_code(each.task.source_lang), _code(each.task.target_lang)): each for each in translators}
    if len(pairs) < len(translators):
        raise UserError("Two stores have the same language pair. Serve one, or build one from both corpora.")
    app, work = FastAPI(openapi_url=None), WorkQueue()

    @app.exception_handler(AnyHTTPException)
    async def refuse(_: Request, error: AnyHTTPException) -> JSONResponse:
        return JSONResponse({"error": error.detail}, error.status_code)

    @app.get("/languages")
    async def languages(request: Request) -> list[dict[str, Any]]:
        """It needs no key, since Weblate sends none. Weblate also expects the targets to be listed."""
        access.check_origin(request, api_key)
        return [
            {
                "code": code,
                "name": langcodes.Language.get(code).display_name(),
                "targets": [target for source, target in pairs if source == code],
            }
            for code in sorted({code for pair in pairs for code in pair})
        ]

    @app.post("/translate")
    async def translate(request: Request) -> dict[str, Any]:
        access.check_origin(request, api_key)
        access.check_key(fields := await requests.fields_of(request), api_key)
        texts, n = requests.texts_of(fields), requests.alternatives_of(fields) + 1
        requests.check_size(texts, n)
        if (format := requests.text_field(fields, "format", "text")) not in ("text", "html"):
            raise HTTPException(400, "format must be text or html.")
        translator = _translator_for(pairs, fields)
        pages = list(map(HtmlText, texts)) if format == "html" else []
        sources = [text for page in pages for text in page.texts] if pages else texts
        results: list[Translation] = await _answer_of(lambda: work.translate(translator, sources, n))
        if error := next(filter(None, (each.error for each in results)), None):
            raise HTTPException(400, f"A text {error}")
        found = iter(each.texts for each in results)
        lists = [_pages(page, list(islice(found, len(page.texts)))) for page in pages] or list(found)
        answer: dict[str, list] = {"translatedText": [each[0] for each in lists]}
        if n > 1:
            answer["alternatives"] = [each[1:] for each in lists]
        if fields["source"] == "auto":  # assumed, since nothing is detected
            answer["detectedLanguage"] = [
                {"language": _code(translator.task.source_lang), "confidence": 0}
            ] * len(lists)
        return answer if isinstance(fields["q"], list) else {name: each[0] for name, each in answer.items()}

    @app.post("/suggest")
    async def suggest(request: Request) -> dict[str, bool]:
        access.check_key(fields := await requests.fields_of(request), api_key, is_needed=True)
        source, target = (normalized(requests.text_field(fields, name)).strip() for name in "qs")
        requests.check_size([source, target], 1)
        translator = _translator_for(pairs, fields)
        if not (source and target) or not all(
            await _answer_of(lambda: work.correct(translator, (source, target)))
        ):
            raise HTTPException(400, "The pair is blank, or too long for the model.")
        return {"success": True}

    return app


def _code(lang: str) -> str:
    """As clients write it: `de` for `deu_Latn`, and `pt-BR` for `pt_BR`."""
    return langcodes.standardize_tag(normalize(lang).removesuffix("-xx"), macro=True)


def _translator_for(
    pairs: dict[tuple[str, str], DiverseTranslator], fields: dict[str, Any]
) -> DiverseTranslator:
    source, target = (normalize(requests.text_field(fields, name))[:35] for name in ("source", "target"))
    exact = [pair for pair in pairs if tuple(map(normalize, pair)) == (source, target)]
    fitting = exact or [
        pair
        for pair in pairs
        if (source == "auto" or same_language(pair[0], source)) and same_language(pair[1], target)
    ]
    if len(fitting) != 1:
        raise HTTPException(400, f"Choose one of the language pairs {', '.join(map(' to '.join, pairs))}.")
    return pairs[fitting[0]]


def _pages(page: HtmlText, lists: list[list[str]]) -> list[str]:
    """The n-th candidate of a page takes each of its texts' n-th."""
    ranks = range(max(map(len, lists), default=1))
    return list(dict.fromkeys(page.joined([each[rank % len(each)] for each in lists]) for rank in ranks))


async def _answer_of(submit: Callable[[], Future]) -> Any:
    try:
        return await asyncio.wrap_future(submit())
    except queue.Full:
        raise HTTPException(429, "Too many requests are waiting. Try again later.") from None
    except UserError as error:
        raise HTTPException(400, str(error)) from None
    except Exception as error:  # its message may quote a text, so only its kind and place are logged
        logger.error("%s at\n%s", type(error).__name__, "".join(traceback.format_tb(error.__traceback__)))
        raise HTTPException(500, f"The server failed with {type(error).__name__}.") from None
