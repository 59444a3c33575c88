import math

from hypothesis import given
from hypothesis import strategies as st

from hf_knn_diverse.models.batching import batches_by_length

SIZES = st.lists(st.tuples(st.integers(1, 50), st.integers(1, 50)), max_size=60)


@given(SIZES, st.integers(1, 9) | st.just(math.inf), st.integers(10, 900), st.integers(1, 2))
def test_batches_hold_everything_within_both_limits(sizes, most_items, most_tokens, workers):
    batches = batches_by_length(dict(enumerate(sizes)), most_items, most_tokens, workers=workers)
    assert sorted(item for batch in batches for item in batch) == list(range(len(sizes)))
    assert len(batches) >= min(workers, len(sizes))
    for batch in batches:
        padded = len(batch) * sum(map(max, zip(*(sizes[item] for item in batch), strict=True)))
        assert len(batch) <= most_items and (padded <= most_tokens or len(batch) == 1)


def test_each_worker_gets_long_and_short_sentences_alike():
    sizes = dict(enumerate([(2,), (2,), (2,), (2,), (4,), (4,)]))
    assert batches_by_length(sizes, 9, 4, workers=2) == [[4], [5], [0, 2], [1, 3]]


def test_batches_are_of_equal_size_and_not_full_ones_with_a_remainder():
    assert list(map(len, batches_by_length(dict.fromkeys(range(10), (1,)), 9, math.inf))) == [5, 5]


def test_without_padding_one_long_sequence_does_not_cost_the_others_their_place():
    sizes = dict(enumerate([(50,), *[(5,)] * 10]))
    assert [len(batches_by_length(sizes, 99, 100, padded)) for padded in (True, False)] == [2, 1]
