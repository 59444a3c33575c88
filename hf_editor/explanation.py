"""The rounds of edits from draft to result, as an HTML page or JSON."""

from collections.abc import Iterable
from dataclasses import asdict

from hf_editor.translator import Result
from hf_knn_diverse.page.rendering import Explanation, one_page_of


def explanation_of(results: Iterable[Result], source_lang: str = "", target_lang: str = "") -> Explanation:
    """It also shows in a notebook. Blank sources are left out."""
    segments = [
        {
            "source": each.source,
            "draft": each.draft,
            "rounds": list(map(asdict, each.rounds)),
            "text": each.text,
        }
        for each in one_page_of(result for result in results if result.source.strip())
    ]
    return Explanation(segments, source_lang, target_lang)
