"""EDITOR under the stages that both packages share: messages, sentences, the glossary's flag and review."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from hf_editor.segments import Segment
from hf_editor.translator import EditorTranslator, Result
from hf_knn_diverse.checks.flags import CHANGED_FACTS, SourceCheck
from hf_knn_diverse.files.limits import length_fault
from hf_knn_diverse.results import Candidate, Translation
from hf_knn_diverse.settings import Settings
from hf_knn_diverse.text import Pair
from hf_knn_diverse.text.languages import primary_language
from hf_knn_diverse.text.placeholders import PLACEHOLDER, placeholders_match
from hf_knn_diverse.translation.pipeline import Pipeline
from hf_knn_diverse.translation.review import reviewed
from hf_knn_diverse.translation.segments import SegmentTranslator


@dataclass
class EditedSentences:
    """A `SentenceTranslator`. `observe` is shown each result, with its rounds of edits."""

    translator: EditorTranslator
    observe: Callable[[Result], object] = lambda _: None

    def __post_init__(self) -> None:
        config = self.translator.model.config
        self.languages = (
            primary_language(config.source_lang or ""),
            primary_language(config.target_lang or ""),
        )

    def __call__(
        self, sources: Sequence[str], stored: Sequence[str | None], settings: Settings
    ) -> list[Translation]:
        return self.whole(list(map(Segment, sources)))

    def whole(self, segments: Sequence[Segment]) -> list[Translation]:
        """One that loses a placeholder or a term is translated again, with those as hard constraints."""
        translator = replace(self.translator, keep_going=True)
        results = translator(segments)
        failed = [
            row for row, each in enumerate(results) if translator.is_editor and not self._is_whole(each)
        ]
        again = [
            replace(each, constraints=[*each.constraints, *PLACEHOLDER.findall(each.source)])
            for each in (segments[row] for row in failed)
        ]
        for row, result in zip(failed, replace(translator, hard_constraints=True)(again), strict=True):
            results[row] = results[row] if result.error else result
        memory = translator.memory
        matches = memory.search([each.source for each in results]) if memory else [None] * len(results)
        translations = []
        for result, match in zip(results, matches, strict=True):
            self.observe(result)
            related = [(match.source, match.target)] if match else []
            made = Translation(result.source, self._candidates(result, related), related=related)
            translations.append(Translation.failed(result.source, result.error) if result.error else made)
        return translations

    def _candidates(self, result: Result, related: list[Pair]) -> list[Candidate]:
        """The fewest faults first. An alternative that loses a placeholder, a term or a fact is left out."""
        check, found = SourceCheck(result.source, *self.languages, related), dict[str, Candidate]()
        for each in (result, *filter(self._is_whole, result.alternatives)):
            text = _with_placeholders_of(result.source, each.text)
            found.setdefault(text, Candidate(text, each.score, flags=check.flags(text)))
        best, *others = sorted(found.values(), key=lambda each: each.faults)
        return [best, *(each for each in others if CHANGED_FACTS.isdisjoint(each.flags))]

    def _is_whole(self, result: Result) -> bool:
        glossary = self.translator.glossary
        lacks_term = glossary and glossary.missing(glossary.terms_in(result.source), result.text)
        return bool(result.error) or (placeholders_match(result.source, result.text) and not lacks_term)


def translations_of(sentences: EditedSentences, segments: Iterable[str | Segment]) -> Iterator[Translation]:
    """A segment with a draft or constraints of its own is translated in one piece."""
    in_parts = SegmentTranslator(
        sentences, None, Settings(n=sentences.translator.n, glossary=sentences.translator.glossary)
    )

    def is_plain(each: Segment) -> bool:
        return each == Segment(each.source) and not (each.facts.error or length_fault(each.source))

    def translate(window: list[Segment]) -> list[Translation]:
        plain = iter(in_parts([each.source for each in window if is_plain(each)]))
        drafted = iter(reviewed(sentences.whole([each for each in window if not is_plain(each)])))
        return [next(plain if is_plain(each) else drafted) for each in window]

    pipeline = Pipeline(translate, sentences.translator.batch_size, keep_going=True)
    return pipeline(Segment(each) if isinstance(each, str) else each for each in segments)


def _with_placeholders_of(source: str, text: str) -> str:
    """As a last resort, the source's take the places of the text's own, in order. The rest follow."""
    if placeholders_match(source, text):
        return text
    wanted = PLACEHOLDER.findall(source)
    text = PLACEHOLDER.sub(lambda found: found[0] if found[0] in source else "", text)
    text = PLACEHOLDER.sub(lambda _: wanted.pop(0) if wanted else "", text)
    return " ".join([text.strip(), *wanted]).strip()
