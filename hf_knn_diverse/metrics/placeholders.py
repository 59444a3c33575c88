"""How often candidates keep the placeholders and tags of their source."""

from collections.abc import Sequence

import numpy as np

from hf_knn_diverse.metrics.inputs import Lists, Texts, as_lists, check_count
from hf_knn_diverse.metrics.measures import Measure, ratio, score
from hf_knn_diverse.text.placeholders import PLACEHOLDER, placeholders_match


def placeholder_match_rate(candidates: Texts, sources: Sequence[str]) -> float:
    """The share of all candidates, from 0 to 1, whose placeholders and tags match their source's."""
    lists = as_lists(candidates)
    return score(placeholder_measures(lists, sources)["placeholder_match_rate"], len(lists))


def placeholder_measures(candidates: Lists, sources: Sequence[str]) -> dict[str, Measure]:
    check_count(candidates, sources, "sources")
    matches = [
        sum(placeholders_match(source, text) for text in texts)
        for source, texts in zip(sources, candidates, strict=True)
    ]
    sizes = [len(texts) for texts in candidates]
    present = np.array([bool(PLACEHOLDER.search(source)) for source in sources])
    return {
        "placeholder_match_rate": ratio(matches, sizes),
        "placeholder_match_rate_where_present": ratio(present * matches, present * sizes),
    }
