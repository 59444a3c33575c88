import pytest

from hf_knn_diverse.retrieval.gate.vocabulary import Vocabulary
from hf_knn_diverse.tokenization.codec import Codec
from hf_knn_diverse.tokenization.task import Task
from tests.datastore.helpers import add, build, model_and_tokenizer
from tests.tiny import PAD, PAIRS


def test_the_novelty_penalty_grows_with_the_share_of_unseen_tokens_whatever_the_template_and_padding():
    codec = Codec(*model_and_tokenizer(), Task("en", "de", "XYZ {source}"))
    sources = ["the cat", "the dog", "the cat", "the red dog"]
    vocabulary = Vocabulary.of(codec, sources, sources[-1:])
    assert vocabulary.usual_novelty == pytest.approx(1 / (3 + 4))  # no other source has "red"
    known, new = codec.encode_sources(["red cat", "the big file"])
    expected = 12 * (2 / 7 - 1 / 7)
    assert vocabulary.novelty_penalty([known, new, [*new, PAD]]) == pytest.approx([0, expected, expected])


def test_added_sources_are_known_at_once(tmp_path):
    store, ids = (
        build(tmp_path / "store", PAIRS),
        model_and_tokenizer()[1](["QWJVXZ 0123456789"])["input_ids"],
    )
    assert store.vocabulary.novelty_penalty(ids) > 1
    add(store, [("QWJVXZ 0123456789", "a")])
    assert store.vocabulary.novelty_penalty(ids) == 0
