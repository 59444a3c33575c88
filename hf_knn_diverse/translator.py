"""Text in, candidates out."""

import functools
import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import asdict, fields, replace
from statistics import fmean
from typing import Any, Self

import torch
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from hf_knn_diverse.corpus.glossaries import read_glossary
from hf_knn_diverse.datastore.store import Datastore
from hf_knn_diverse.engines.extraction import KeyExtractor
from hf_knn_diverse.errors import UserError
from hf_knn_diverse.files.kinds import StrPath
from hf_knn_diverse.files.limits import length_fault
from hf_knn_diverse.metrics import mbr_chrf
from hf_knn_diverse.models.adapters import unwrapped
from hf_knn_diverse.models.inference_copy import inference_copy
from hf_knn_diverse.models.loading import load_model
from hf_knn_diverse.presets import expand
from hf_knn_diverse.results import Translation
from hf_knn_diverse.settings import Settings, with_search
from hf_knn_diverse.text.source_text import facts_of, normalized
from hf_knn_diverse.tokenization.codec import Codec
from hf_knn_diverse.tokenization.task import Task
from hf_knn_diverse.translation.batches import BatchSearch
from hf_knn_diverse.translation.choice import rank
from hf_knn_diverse.translation.lists import SentenceLists
from hf_knn_diverse.translation.lost_characters import LostCharacters
from hf_knn_diverse.translation.pipeline import Pipeline
from hf_knn_diverse.translation.scoring import forced, token_texts
from hf_knn_diverse.translation.segments import SegmentTranslator

logger = logging.getLogger(__name__)

_UNUSED_SETTINGS = (
    "repetition_penalty",
    "encoder_repetition_penalty",
    "encoder_no_repeat_ngram_size",
    "min_length",
    "min_new_tokens",
    "sequence_bias",
    "begin_suppress_tokens",
    "exponential_decay_length_penalty",
)
_MOST_TARGETS_TO_READ = 50_000  # for the words that the tokenizer cannot write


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
        model = unwrapped(model)
        _warn_of_unused_settings(model)
        if store:
            store.check_model(model)
            _check_matches(store.task, source_lang=source_lang, target_lang=target_lang, template=template)
            store.upgrade(model, tokenizer)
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
        self.searcher = BatchSearch(inference_copy(model, precision=precision), self.codec, store)
        self.extractor = KeyExtractor(self.searcher.engines, self.codec)
        lost = LostCharacters(self.codec, self._targets_with_unknown, self.extractor.log_likelihoods)
        self._lists = SentenceLists(self.searcher, store, lost)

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
        if store is not None:
            opened = Datastore.from_pretrained(store, revision)
            return cls(*opened.load_model(model, device), opened, **options)
        if not model:
            raise UserError("No model is named. Give a store, or a model.")
        return cls(*load_model(model, device), **options)

    def __call__(self, sources: str | Iterable[str], **options: Any) -> list[Translation]:
        """One `Translation` for each source, in order. A blank source gets one blank candidate."""
        return list(self.stream(sources, **options))

    def stream(self, sources: str | Iterable[str], **options: Any) -> Iterator[Translation]:
        """Yield what a call returns, reading only a few batches ahead."""
        return self.pipeline(self.settings(**options))(_texts(sources))

    def score(
        self, sources: str | Iterable[str], targets: str | Iterable[str], **options: Any
    ) -> list[float]:
        """Each target's mean log-probability per token, under the model and the store."""
        return [fmean(each for _, each in its) for its in self.score_tokens(sources, targets, **options)]

    def score_tokens(
        self, sources: str | Iterable[str], targets: str | Iterable[str], **options: Any
    ) -> list[list[tuple[str, float]]]:
        """Each target's tokens with their log-probabilities. The last is EOS, whose text is empty."""
        sides = [[normalized(text).strip() for text in _texts(side)] for side in (sources, targets)]
        if len(sides[0]) != len(sides[1]):
            raise UserError(
                f"There are {len(sides[0])} sources and {len(sides[1])} targets. Give one for each."
            )
        pairs, results = list(zip(*sides, strict=True)), {}
        for number, each in forced(self.extractor, self.store, self.settings(**options), pairs):
            texts = [*token_texts(self.codec, pairs[number], each.tokens[:-1, 0].tolist()), ""]
            results[number] = list(zip(texts, each.log_probs[:, 0].tolist(), strict=True))
        if missing := set(range(len(pairs))) - results.keys():
            raise UserError(f"Pair {min(missing) + 1:,} is too long for the model. Split it into sentences.")
        return [results[number] for number in range(len(pairs))]

    def __reduce__(self) -> tuple:
        """A pickle holds what the translator was made from."""
        options: dict[str, Any] = asdict(self.task) | {"precision": self.precision}
        return functools.partial(type(self), **options), (self.model, self.tokenizer, self.store)

    def settings(self, tuned: bool = True, **options: Any) -> Settings:
        """The defaults, then what `tune` saved in the store unless `tuned` is false, then `options`."""
        saved = self.store.settings if self.store and tuned and not options.get("preset") else {}
        if "weight" in saved:  # only the caller can ask for the paper's rule
            saved["keep_meaning"] = not {"weight", "temperature"} <= options.keys()
        options = expand(saved | with_search(options))
        known = [field.name for field in fields(Settings)]
        if unknown := options.keys() - set(known):
            raise UserError(f"There is no setting {min(unknown)!r}. Choose from {', '.join(known)}.")
        if options.get("glossary") is not None:
            options["glossary"] = read_glossary(
                options["glossary"], self.task.source_lang, self.task.target_lang
            )
        settings = Settings(**options)
        if not self.store and (
            settings.weight or settings.temperature or settings.perturbation or settings.gate
        ):
            raise UserError("A weight, a temperature or a perturbation needs a store. Give one.")
        if settings.examples and not self.task.takes_examples:
            raise UserError("Examples need a language model's store that was built with them.")
        return settings

    def require_store(self) -> Datastore:
        if not self.store:
            raise UserError("This needs a translator with a store.")
        return self.store

    def pipeline(self, settings: Settings) -> Pipeline[str, Translation]:
        batch_size, *_ = self.searcher.limits(settings)
        return Pipeline(
            functools.partial(self._translate, settings=settings), batch_size, settings.keep_going
        )

    def _translate(self, sources: list[str], settings: Settings) -> list[Translation]:
        results = {}
        by_rule: defaultdict[bool, dict[int, str]] = defaultdict(dict)
        for number, source in enumerate(sources):
            if error := facts_of(source).error or length_fault(source):
                results[number] = Translation.failed(str(source), error)
            else:
                by_rule[settings.number_arguments and facts_of(source).may_number_arguments][number] = source
        for may_number, its in by_rule.items():
            segments = SegmentTranslator(
                self._lists, self.store, replace(settings, number_arguments=may_number)
            )
            results |= zip(
                its, (_reranked(each, settings) for each in segments(list(its.values()))), strict=True
            )
        return [results[number] for number in range(len(sources))]

    def _targets_with_unknown(self) -> list[str]:
        token = self.codec.unknown_id
        return (
            self.store.targets_with(token, _MOST_TARGETS_TO_READ) if self.store and token is not None else []
        )


def _warn_of_unused_settings(model: PreTrainedModel) -> None:
    """A model's generation config also holds defaults for beams, lengths and sampling, which ours replace."""
    config = model.generation_config
    names = [name for name in _UNUSED_SETTINGS if getattr(config, name, None) not in (None, 0, 1)]
    names += ["bad_words_ids of several tokens"] * any(len(ids) > 1 for ids in config.bad_words_ids or ())
    if names:
        logger.warning(
            "The translator does not apply the model's %s. KNNLogitsProcessor does.", ", ".join(names)
        )


def _texts(sources: str | Iterable[object]) -> Iterator[str]:
    if hasattr(sources, "keys") and not all(isinstance(sources[key], str) for key in sources):  # type: ignore[index]
        raise UserError("These sources are columns, as of a dataset. Give one column, such as batch['en'].")
    for number, source in enumerate([sources] if isinstance(sources, str) else sources, 1):
        if not isinstance(source, str):
            raise UserError(f"Source {number:,} is {source!r}, and not text.")
        yield source


def _reranked(translation: Translation, settings: Settings) -> Translation:
    source, texts = translation.source, translation.texts
    if not settings.rerank or not source.strip() or translation.error:
        return translation
    scores = list(settings.rerank(source, texts) if callable(settings.rerank) else mbr_chrf(texts))
    if len(scores) != len(texts):
        raise UserError(f"The reranker gave {len(scores)} scores for {len(texts)} candidates.")
    pairs = zip(translation.candidates, map(float, scores), strict=True)
    return replace(
        translation, candidates=sorted((replace(each, score=score) for each, score in pairs), key=rank)
    )


def _check_matches(task: Task, **given: str | None) -> None:
    for name, value in given.items():
        if value is not None and value != getattr(task, name):
            raise UserError(f"The store's {name} is {getattr(task, name)!r}, not {value!r}. Leave it out.")
