"""Rules on what a hypothesis may write. Each implements `step.Constraint`, and `Constraints` picks one."""

from collections.abc import Sequence
from dataclasses import replace

from hf_knn_diverse.search.constraints.placeholders import OPENERS
from hf_knn_diverse.search.constraints.repeats import NoRepeatedNGrams
from hf_knn_diverse.search.constraints.required import RequiredTexts
from hf_knn_diverse.search.constraints.terms import initial_of
from hf_knn_diverse.search.step import Constraint
from hf_knn_diverse.settings import Settings
from hf_knn_diverse.tokenization.codec import Codec
from hf_knn_diverse.tokenization.sentence import Sentence
from hf_knn_diverse.tokenization.token_texts import TokenTexts


class Constraints:
    """Makes each batch's constraint, and keeps what batches share."""

    def __init__(self, codec: Codec) -> None:
        self._end_ids, self._token_texts = codec.end_ids, TokenTexts(codec, OPENERS, initial_of)
        self._ngram_size = codec.no_repeat_ngram_size

    def __call__(self, settings: Settings, sentences: Sequence[Sentence]) -> Constraint | None:
        if not settings.keep_placeholders:
            if not self._ngram_size and not settings.glossary:
                return None
            sentences = [replace(each, required=None) for each in sentences]
        forces_terms = bool(settings.glossary and settings.glossary.is_in_source)
        constraint = RequiredTexts(
            sentences, self._token_texts, self._end_ids, settings.number_arguments, forces_terms
        )
        return NoRepeatedNGrams(self._ngram_size, constraint) if self._ngram_size else constraint
