"""The rules for choosing beams. Each implements `loop.Strategy`, and `strategy_for` picks one."""

from collections.abc import Sequence

from hf_knn_diverse.search.loop import MOST_ENDS_IN_A_SHORTLIST, Strategy
from hf_knn_diverse.search.strategies.groups import GroupBeamSearch, GroupRules
from hf_knn_diverse.search.strategies.sampling import NucleusSampling
from hf_knn_diverse.search.strategies.speculative import SpeculativeGreedySearch
from hf_knn_diverse.search.strategies.spread import SpreadSearch
from hf_knn_diverse.settings import Search, Settings
from hf_knn_diverse.tokenization.codec import Codec
from hf_knn_diverse.tokenization.sentence import Sentence

_NO_TOKEN = -1  # as padding, since finished groups must not penalise a padding token that is also EOS


def strategy_for(
    settings: Settings, sentences: Sequence[Sentence], codec: Codec, can_draft: bool
) -> Strategy:
    beams, end_ids, limit = (
        settings.beam_count,
        codec.end_ids,
        max(each.most_new_tokens for each in sentences),
    )
    if settings.search == Search.SAMPLE:
        return NucleusSampling(len(sentences), beams, settings.top_p, end_ids, settings.sampling_temperature)
    if settings.search != Search.SPREAD:
        rules = GroupRules(
            beams,
            settings.group_count,
            settings.diversity_penalty,
            end_ids,
            _NO_TOKEN,
            limit,
            settings.length_penalty,
            most_ends=MOST_ENDS_IN_A_SHORTLIST,
        )
        return GroupBeamSearch(len(sentences), rules)
    lengths = [sentence.source_length for sentence in sentences]
    spread = SpreadSearch(
        lengths,
        settings.n,
        beams,
        settings.diversity,
        end_ids,
        codec.decode_translation,
        settings.length_penalty,
    )
    if can_draft and beams == len(sentences) == 1:
        return SpeculativeGreedySearch(end_ids, limit, spread.shortlist_size)
    return spread
