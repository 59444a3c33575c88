"""One source sentence, made ready for the search."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from hf_knn_diverse.text import Pair
from hf_knn_diverse.text.glossary import Glossary, Term
from hf_knn_diverse.tokenization.codec import Codec
from hf_knn_diverse.tokenization.stand_ins import StandIns

_TOKENS_PER_SOURCE_TOKEN = 3
_SPARE_TOKENS = 10


class RequiredTerm(NamedTuple):
    text: str  # one way to write it
    pattern: str  # all ways


@dataclass(frozen=True)
class Sentence:
    text: str  # with its stand-ins
    ids: list[int]  # the model's input
    bare_ids: list[int]  # the same without examples
    source_length: int  # without the template
    most_new_tokens: int
    required: list[str] | None  # the placeholders to keep; None if the model cannot write them
    stand_ins: StandIns
    unknown_characters: list[str]
    terms: Sequence[RequiredTerm] = ()


def length_limit(source_tokens: int) -> int:
    return _TOKENS_PER_SOURCE_TOKEN * source_tokens + _SPARE_TOKENS


def prepare(
    codec: Codec,
    sources: Sequence[str],
    positions: int,
    max_new_tokens: int | None,
    examples: Sequence[Sequence[Pair]] | None = None,
    glossary: Glossary | None = None,
) -> list[Sentence]:
    """`most_new_tokens` is 0 for a source that does not fit in the model's `positions`."""
    sources = [source.strip() for source in sources]
    terms = [glossary.terms_in(source) if glossary else [] for source in sources]
    sources = list(map(glossary.as_read, sources)) if glossary else sources
    hides = bool(glossary and glossary.is_in_source)  # what must not be translated
    verbatim = ([term.target for term in its if hides and term.is_verbatim] for its in terms)
    stand_ins = [codec.stand_ins(source, verbatim=its) for source, its in zip(sources, verbatim, strict=True)]
    hidden = [each.hide(source) for each, source in zip(stand_ins, sources, strict=True)]
    template_ids, *all_ids = codec.encode_sources(["", *hidden])
    prompts, sentences = codec.encode_sources(hidden, examples) if examples and any(examples) else all_ids, []
    rows = zip(sources, hidden, stand_ins, terms, all_ids, prompts, strict=True)
    for source, text, each, its_terms, bare_ids, ids in rows:
        length = max(len(bare_ids) - len(template_ids), 1)
        room = positions - len(codec.start_ids if codec.is_encoder_decoder else ids)
        wanted = max_new_tokens or length_limit(length)
        limit = max(min(wanted, room), 0) if len(ids) <= positions else 0
        required = each.required(source)
        writable = required if all(map(codec.survives, required)) else None
        unknown = codec.unknown_characters(text) if codec.unknown_id in ids else []
        needed = list(_required_terms(codec, glossary, its_terms, each)) if glossary else ()
        sentences.append(Sentence(text, ids, bare_ids, length, limit, writable, each, unknown, needed))
    return sentences


def _required_terms(
    codec: Codec, glossary: Glossary, terms: Sequence[Term], stand_ins: StandIns
) -> Iterator[RequiredTerm]:
    """As the model writes them. A term that travels as a required stand-in needs nothing more."""
    for term in terms:
        hidden = term._replace(target=stand_ins.hide(term.target))
        if not stand_ins.required(term.target) and codec.survives(hidden.target):
            yield RequiredTerm(hidden.target, glossary.pattern_of(hidden))
