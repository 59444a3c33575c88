"""Text in, text out: drafts, batching and decoding."""

import hashlib
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Self, get_args

import torch
from transformers import BatchEncoding, PreTrainedModel, PreTrainedTokenizerBase

from hf_editor.edits import Round, describe_rounds
from hf_editor.memory import TranslationMemory
from hf_editor.model.modeling_editor import EditorForConditionalGeneration
from hf_editor.model.tokenization_editor import DRAFT_KEYS
from hf_editor.segments import Segment
from hf_editor.settings import BATCH_SIZE, DraftKind
from hf_editor.token_rows import TokenRows
from hf_knn_diverse.errors import UserError
from hf_knn_diverse.files.limits import length_fault
from hf_knn_diverse.models.batching import batches_by_length
from hf_knn_diverse.models.inference_copy import inference_copy
from hf_knn_diverse.models.loading import load_model
from hf_knn_diverse.text.glossary import Glossary, Term
from hf_knn_diverse.text.source_text import with_margins_of
from hf_knn_diverse.translation.pipeline import Pipeline

TOKENS_PER_ROW = 64  # a batch of longer sentences gets fewer rows
MOST_CANDIDATES = 100


@dataclass(frozen=True)
class Result:
    source: str
    text: str = ""
    score: float = math.nan  # the mean log-probability of the last reposition; a baseline has none
    draft: str = ""
    constraints: Sequence[str] = ()
    rounds: list[Round] = field(default_factory=list)  # those that changed the sequence
    error: str | None = None  # why the source could not be translated
    alternatives: Sequence[Result] = ()  # other translations, the best first


@dataclass
class EditorTranslator:
    """Translates with an EDITOR, or greedily with one of its autoregressive baselines."""

    model: PreTrainedModel
    tokenizer: PreTrainedTokenizerBase
    draft: DraftKind = "lexicon"  # for a segment without a draft or constraints of its own
    memory: TranslationMemory | None = None
    glossary: Glossary | None = None
    hard_constraints: bool = False
    eos_penalty: float | None = None  # by default, the checkpoint's
    max_rounds: int | None = None
    batch_size: int = BATCH_SIZE
    keep_going: bool = False  # a segment that cannot be translated gets an `error`, and raises none
    n: int = 1  # translations of each segment, at most
    # Scores each text for its source, as `DiverseTranslator.score` does. The best then comes first.
    rescore: Callable[[list[str], list[str]], Iterable[float]] | None = None

    def __post_init__(self) -> None:
        if self.draft not in get_args(DraftKind):
            raise UserError(f"Unknown draft {self.draft!r}. Choose from: {', '.join(get_args(DraftKind))}.")
        if (self.draft == "memory") != (self.memory is not None):
            raise UserError("--draft memory and --memory CORPUS go together. Give both or neither.")
        if self.eos_penalty is not None and not math.isfinite(self.eos_penalty):
            raise UserError(f"--eos-penalty must be a number, such as 1, not {self.eos_penalty}.")
        if self.batch_size < 1:
            raise UserError(f"The batch size must be at least 1, not {self.batch_size}.")
        if not 1 <= self.n <= MOST_CANDIDATES or (self.n > 1 and not self.is_editor):
            raise UserError(f"-n must be from 1 to {MOST_CANDIDATES} for an EDITOR, and 1 for a baseline.")
        if self.rescore and self.n == 1:
            raise UserError("A rescorer needs candidates to choose among. Give -n too, such as 5.")
        if not hasattr(self.model.config, "max_length_ratio"):
            raise UserError("This model was not made by hf-editor train. Use knn-diverse translate for it.")

    @classmethod
    def from_pretrained(cls, name: str, device: str | None = None, precision: str | None = None) -> Self:
        """Load from a folder or the Hub, for inference only. `dataclasses.replace` sets the other fields.

        `precision` is float32, bfloat16 or int8.
        """
        model, tokenizer = load_model(name, device)
        return cls(inference_copy(model, precision=precision), tokenizer)

    @property
    def is_editor(self) -> bool:
        return isinstance(self.model, EditorForConditionalGeneration)

    @property
    def languages(self) -> tuple[str, str]:
        config = self.model.config
        if not (config.source_lang and config.target_lang):
            raise UserError(
                "The model does not name its languages. Set source_lang and target_lang in its config."
            )
        return config.source_lang, config.target_lang

    def __call__(self, segments: Iterable[str | Segment]) -> list[Result]:
        return list(self.stream([segments] if isinstance(segments, str) else segments))

    def stream(self, segments: Iterable[str | Segment]) -> Iterator[Result]:
        """One result for each segment, in order, reading only a little ahead."""
        return self.pipeline()(Segment(each) if isinstance(each, str) else each for each in segments)

    def pipeline(self) -> Pipeline[Segment, Result]:
        return Pipeline(self._translate_window, self.batch_size, self.keep_going)

    def recipe(self) -> str:
        """A hash of all that the results depend on, by which a killed run finds its own finished part."""
        options = (
            self.draft,
            self.hard_constraints,
            self.eos_penalty,
            self.max_rounds,
            self.n,
            self.model.config,
        )
        drafts = (
            self.memory and (self.memory.pairs, self.memory.min_similarity),
            self.glossary,
        )
        digest = hashlib.sha256(repr((options, drafts, self.model)).encode())
        digest.update(self.model.get_input_embeddings().weight.detach().float().cpu().numpy().tobytes())
        return digest.hexdigest()

    def prepare(self, segments: Sequence[Segment]) -> list[Segment]:
        """Trim the texts, and add the memory's drafts and the glossary's constraints."""
        segments = [segment.trimmed() for segment in segments]
        if self.memory is not None:
            matches = self.memory.search([segment.source for segment in segments])
            segments = [
                replace(segment, match=match.target, match_source=match.source)
                if match and segment.match is None
                else segment
                for segment, match in zip(segments, matches, strict=True)
            ]
        if self.glossary is not None:
            segments = [_with_terms(each, self.glossary.terms_in(each.source)) for each in segments]
        return segments

    def encode(self, segments: Sequence[Segment]) -> BatchEncoding:
        """The model's input for prepared segments."""
        sources = [segment.source for segment in segments]
        if not self.is_editor:
            if any(segment.start for segment in segments):
                raise UserError("An autoregressive baseline takes no drafts or constraints. Use an EDITOR.")
            return self.tokenizer(sources, padding=True, return_tensors="pt")
        return self.tokenizer(
            sources,
            draft="empty" if self.draft == "empty" else "lexicon",
            text_draft=[segment.draft for segment in segments],
            memory_draft=[segment.match for segment in segments],
            memory_source=[segment.match_source for segment in segments],
            constraints=[segment.constraints for segment in segments],
            padding=True,
            return_tensors="pt",
        )

    def token_counts(self, segments: Sequence[Segment]) -> list[int]:
        """The longer of each source and its draft."""
        texts = [text for segment in segments for text in (segment.source, segment.start)]
        return (TokenRows.encode(self.tokenizer, texts).lengths.reshape(-1, 2).max(1) + 1).tolist()

    def length_error(self, tokens: int) -> str | None:
        if tokens <= (limit := self.model.config.max_tokens):
            return None
        return f"has {tokens:,} tokens in its source or draft, over the limit of {limit:,}. Split it up."

    def _translate_window(self, segments: list[Segment]) -> list[Result]:
        errors = [
            each.facts.error or length_fault(max(each.source, each.start, key=len)) for each in segments
        ]
        prepared = self.prepare(
            [Segment("") if error else each for each, error in zip(segments, errors, strict=True)]
        )
        results, sizes = [], {}
        for row, tokens in enumerate(self.token_counts(prepared)):
            source, error = str(segments[row].source), errors[row] or self.length_error(tokens)
            # A blank source stays as it is.
            results.append(Result(source, "" if error else source, error=error))
            if prepared[row].source and not error:
                sizes[row] = (tokens,)
        for rows in batches_by_length(sizes, self.batch_size, self.batch_size * TOKENS_PER_ROW):
            for row, result in zip(rows, self._translate([prepared[row] for row in rows]), strict=True):
                results[row] = _in_the_place_of(results[row].source, result)
        return results

    @torch.inference_mode()
    def _translate(self, segments: Sequence[Segment]) -> list[Result]:
        batch = self.encode(segments)
        if not self.is_editor:
            config, batch = self.model.config, batch.to(self.model.device)
            limit = min(int(batch["input_ids"].shape[1] * config.max_length_ratio) + 10, config.max_tokens)
            texts = self._decode(self.model.generate(**batch, max_new_tokens=limit).tolist())
            return [Result(segment.source, text) for segment, text in zip(segments, texts, strict=True)]
        for name in DRAFT_KEYS:  # a gloss, or a match with its additions, can outgrow a source at the limit
            batch[name] = batch[name][:, : self.model.config.max_tokens]
        output = self.model.generate(
            **batch,  # EDITOR reads its ids on the CPU
            hard_constraints=self.hard_constraints,
            eos_penalty=self.eos_penalty,
            max_rounds=self.max_rounds,
            num_return_sequences=self.n,
            return_dict_in_generate=True,
        )
        lists: list[dict[str, Result]] = [{} for _ in segments]
        for row, (steps, score) in enumerate(
            zip(output.history, output.sequences_scores.tolist(), strict=True)
        ):
            segment, (draft, text) = segments[row // self.n], self._decode([steps[0].ids, steps[-1].ids])
            rounds = describe_rounds(steps, self.tokenizer.backend_tokenizer.id_to_token)
            lists[row // self.n].setdefault(
                text, Result(segment.source, text, score, draft, segment.constraints, rounds)
            )
        ranked = self._rescored([list(each.values()) for each in lists])
        return [replace(best, alternatives=others) if others else best for best, *others in ranked]

    def _rescored(self, lists: list[list[Result]]) -> list[list[Result]]:
        if not self.rescore:
            return lists
        results = [result for its in lists for result in its]
        scores = iter(self.rescore([each.source for each in results], [each.text for each in results]))
        rescored = ([replace(each, score=float(next(scores))) for each in its] for its in lists)
        return [sorted(its, key=lambda each: -each.score) for its in rescored]

    def _decode(self, rows: list[list[int]]) -> list[str]:
        return [self.tokenizer.backend_tokenizer.decode(row) for row in rows]


def _in_the_place_of(source: str, result: Result) -> Result:
    """With the source as it was given, and the space around it."""
    others = tuple(_in_the_place_of(source, each) for each in result.alternatives)
    return replace(result, source=source, text=with_margins_of(source, result.text), alternatives=others)


def _with_terms(segment: Segment, terms: list[Term]) -> Segment:
    new = [term.target for term in terms if term.target not in segment.constraints]
    return replace(segment, constraints=[*segment.constraints, *new])
