"""Drafts from a translation memory: the target of the most similar source."""

from collections.abc import Iterable, Sequence
from typing import cast

from transformers import TokenizersBackend

from hf_editor.settings import MIN_SIMILARITY
from hf_editor.token_rows import TokenRows
from hf_knn_diverse.results import Match
from hf_knn_diverse.text.closest_matches import ClosestMatches
from hf_knn_diverse.text.source_text import normalized


class TranslationMemory:
    """Finds the closest stored source by its subwords."""

    def __init__(
        self,
        tokenizer: TokenizersBackend,
        pairs: Iterable[tuple[str, str]],
        min_similarity: float = MIN_SIMILARITY,
    ) -> None:
        self.tokenizer, self.min_similarity = tokenizer, min_similarity
        latest = {normalized(source): normalized(target) for source, target in pairs}
        self.pairs = list(latest.items())
        self._closest = ClosestMatches(
            cast(Sequence, TokenRows.encode(tokenizer, [source for source, _ in self.pairs]))
        )

    def search(self, sources: Sequence[str], exclude_identical: bool = False) -> list[Match | None]:
        """The best match of each source, or None if none is close. Training excludes identical sources."""
        queries = TokenRows.encode(self.tokenizer, list(map(normalized, sources)))
        matches = []
        for found in self._closest(queries[row] for row in range(len(queries))):
            allowed = (
                each
                for each in found
                if each[1] >= self.min_similarity and not (exclude_identical and each[1] == 1)
            )
            matches.append(next((Match(*self.pairs[row], similarity) for row, similarity in allowed), None))
        return matches
