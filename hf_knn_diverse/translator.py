"""Text in, candidates out."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import fields, replace
from typing import Any, Self

import torch
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from hf_knn_diverse.corpus import Candidate, Translation, placeholders_match
from hf_knn_diverse.corpus.files import StrPath
from hf_knn_diverse.datastore import Datastore
from hf_knn_diverse.decoding.batch import BatchSearch
from hf_knn_diverse.decoding.beams import Hypothesis
from hf_knn_diverse.decoding.sentence import Sentence, prepare
from hf_knn_diverse.errors import UserError
from hf_knn_diverse.metrics import mbr_chrf
from hf_knn_diverse.models import batching
from hf_knn_diverse.models.architectures import position_limit
from hf_knn_diverse.models.codec import Codec
from hf_knn_diverse.models.loading import load_model
from hf_knn_diverse.models.task import Task
from hf_knn_diverse.models.twin import twin_of
from hf_knn_diverse.presets import expand
from hf_knn_diverse.settings import Search, Settings

Window = list[tuple[int, str]]  # sources with their line numbers


class DiverseTranslator:
    """Translates with a model and, if given, a store. A call takes any field of `Settings`, or a `preset`."""

    def __init__(
        self,
        model: PreTrainedModel,
        tokenizer: PreTrainedTokenizerBase,
        store: Datastore | None = None,
        *,
        source_lang: str | None = None,
        target_lang: str | None = None,
        template: str | None = None,
        precision: str | None = None,
    ) -> None:
        if store:
            store.check_model(model)
            _check_matches(store.task, source_lang=source_lang, target_lang=target_lang, template=template)
            self.task = store.task
        elif source_lang and target_lang:
            self.task = Task.for_model(model, tokenizer, source_lang, target_lang, template)
        else:
            raise UserError("Without a store, give both languages: source_lang and target_lang.")
        self.model = model
        self.tokenizer = tokenizer
        self.store = store
        self.precision = precision
        self.codec = Codec(model, tokenizer, self.task)
        self.searcher = BatchSearch(twin_of(model, precision=precision), self.codec, store)

    @classmethod
    def from_pretrained(
        cls,
        store: StrPath | None = None,
        *,
        model: str | None = None,
        revision: str | None = None,
        device: str | torch.device | None = None,
        **options: Any,
    ) -> Self:
        """Open a store's folder or Hub id with its model. `model` says where that is, or stands alone."""
        opened = None if store is None else Datastore.from_pretrained(store, revision)
        name = model or (opened.model_id if opened else None)
        if not name:
            raise UserError("No model is named. Give a store that was built from a saved model, or a model.")
        return cls(*load_model(name, device), opened, **options)

    def __call__(self, sources: str | Iterable[str], **options: Any) -> list[Translation]:
        """One `Translation` for each source, in order. A blank source gets one blank candidate."""
        return list(self.stream(sources, **options))

    def stream(self, sources: str | Iterable[str], **options: Any) -> Iterator[Translation]:
        """The same, reading only a few batches ahead."""
        settings = self.settings(**options)
        windows = self.windows([sources] if isinstance(sources, str) else sources, settings)
        return (each for window in windows for each in self.translate_window(window, settings))

    def settings(self, tuned: bool = True, **options: Any) -> Settings:
        """The defaults, then what `tune` saved in the store unless `tuned` is false, then `options`."""
        saved = self.store.settings if self.store and tuned and not options.get("preset") else {}
        options = expand(saved | options)
        known = [field.name for field in fields(Settings)]
        if unknown := options.keys() - set(known):
            raise UserError(f"There is no setting {min(unknown)!r}. Choose from {', '.join(known)}.")
        settings = Settings(**options)
        if not self.store and (settings.weight or settings.temperature or settings.perturbation):
            raise UserError("A weight, a temperature or a perturbation needs a store. Give one.")
        return settings

    def require_store(self) -> Datastore:
        if not self.store:
            raise UserError("This needs a translator with a store.")
        return self.store

    def windows(self, sources: Iterable[str], settings: Settings) -> Iterator[Window]:
        return batching.windows(enumerate(sources, 1), self.searcher.steppers.most_sentences(settings))

    def translate_window(self, window: Window, settings: Settings) -> list[Translation]:
        for number, source in window:
            if not isinstance(source, str):
                raise UserError(f"Source {number:,} is {source!r}, and not text.")
        stored = {source: self._stored(source, settings) for _, source in window}
        wanted = [source for source in stored if source.strip() and len(stored[source]) < settings.n]
        sentences = self.prepare(wanted, settings)
        for source, sentence in zip(wanted, sentences, strict=True):
            if not sentence.most_new_tokens:
                number = next(number for number, text in window if text == source)
                raise UserError(
                    f"Line {number:,} ({source[:30]!r}...) has {len(sentence.ids):,} tokens, too many for "
                    f"the model's {position_limit(self.model):,} positions. Split it into sentences."
                )
        done = {source: Translation(source, stored[source] or [Candidate("", 0.0)]) for source in stored}
        for source, sentence, found in zip(
            wanted, sentences, self.searcher(sentences, settings), strict=True
        ):
            candidates = self._candidates(source, sentence, found, stored[source], settings)
            done[source] = Translation(source, candidates, tuple(sentence.unknown_characters))
        return [done[source] for _, source in window]

    def prepare(self, sources: Sequence[str], settings: Settings) -> list[Sentence]:
        return prepare(self.codec, sources, position_limit(self.model), settings.max_new_tokens)

    def _stored(self, source: str, settings: Settings) -> list[Candidate]:
        """The newest stored translation, which counts as certain."""
        if not self.store or not settings.uses_exact_matches:
            return []
        return [Candidate(target, 0.0) for target in self.store.targets_of(source)[:1]]

    def _candidates(
        self,
        source: str,
        sentence: Sentence,
        found: list[Hypothesis],
        stored: list[Candidate],
        settings: Settings,
    ) -> list[Candidate]:
        def candidate(hypothesis: Hypothesis) -> Candidate:
            text = sentence.stand_ins.restore(self.codec.decode_translation(hypothesis.tokens))
            return Candidate(text, hypothesis.mean_log_prob(sentence.source_length), hypothesis.truncated)

        usable: Iterable[Candidate] = map(candidate, found)  # lazily, since most spares are never needed
        if settings.keep_placeholders:
            usable = (each for each in usable if placeholders_match(source, each.text))
        if settings.search == Search.SPREAD:
            usable = (each for each in usable if not stored or each.text != stored[0].text)
        else:
            usable = sorted(usable, key=_rank)
        candidates = sorted(itertools.islice(itertools.chain(stored, usable), settings.n), key=_rank)
        candidates = candidates or list(map(candidate, found[:1]))
        return _reranked(source, candidates, settings) if settings.rerank else candidates


def _rank(candidate: Candidate) -> tuple[bool, float]:
    """A candidate that was cut off never paid for its ending, so it goes last."""
    return candidate.truncated, -candidate.score


def _reranked(source: str, candidates: Sequence[Candidate], settings: Settings) -> list[Candidate]:
    texts = [candidate.text for candidate in candidates]
    scores = list(settings.rerank(source, texts) if callable(settings.rerank) else mbr_chrf(texts))
    if len(scores) != len(texts):
        raise UserError(f"The reranker gave {len(scores)} scores for {len(texts)} candidates.")
    rescored = (replace(each, score=float(score)) for each, score in zip(candidates, scores, strict=True))
    return sorted(rescored, key=_rank)


def _check_matches(task: Task, **given: str | None) -> None:
    for name, value in given.items():
        if value is not None and value != getattr(task, name):
            raise UserError(f"The store's {name} is {getattr(task, name)!r}, not {value!r}. Leave it out.")
