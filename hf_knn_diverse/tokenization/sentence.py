"""One source sentence, made ready for the search."""

from collections.abc import Sequence
from dataclasses import dataclass

from hf_knn_diverse.text import Pair
from hf_knn_diverse.tokenization.codec import Codec
from hf_knn_diverse.tokenization.stand_ins import StandIns

_TOKENS_PER_SOURCE_TOKEN = 3
_SPARE_TOKENS = 10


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


def length_limit(source_tokens: int) -> int:
    return _TOKENS_PER_SOURCE_TOKEN * source_tokens + _SPARE_TOKENS


def prepare(
    codec: Codec,
    sources: Sequence[str],
    positions: int,
    max_new_tokens: int | None,
    examples: Sequence[Sequence[Pair]] | None = None,
) -> list[Sentence]:
    """`most_new_tokens` is 0 for a source that does not fit in the model's `positions`."""
    stand_ins = [codec.stand_ins(source) for source in sources]
    hidden = [each.hide(source.strip()) for each, source in zip(stand_ins, sources, strict=True)]
    template_ids, *all_ids = codec.encode_sources(["", *hidden])
    prompts, sentences = codec.encode_sources(hidden, examples) if examples and any(examples) else all_ids, []
    for source, text, each, bare_ids, ids in zip(sources, hidden, stand_ins, all_ids, prompts, strict=True):
        length = max(len(bare_ids) - len(template_ids), 1)
        room = positions - len(codec.start_ids if codec.is_encoder_decoder else ids)
        wanted = max_new_tokens or length_limit(length)
        limit = max(min(wanted, room), 0) if len(ids) <= positions else 0
        required = each.required(source.strip())
        writable = required if all(map(codec.survives, required)) else None
        unknown = codec.unknown_characters(text) if codec.unknown_id in ids else []
        sentences.append(Sentence(text, ids, bare_ids, length, limit, writable, each, unknown))
    return sentences
