import functools
import random
from collections import Counter

import numpy as np
import pytest

from hf_editor.model.noise_editor import damaged_text, paper_noise, sampled_terms
from hf_editor.model.oracle_editor import gap_counts, missing_tokens, moving_oracle, paper_oracle
from hf_editor.model.sequences_editor import DELETE, Origin, Sequences, sorted_positions
from tests.editor.toy import letters, spelled


def random_texts(seed, count=300):
    rng = random.Random(seed)
    return ["".join(rng.choices("abcde", k=rng.randint(0, 8))) for _ in range(count)]


def slow_distance(hypothesis, reference, substitutes):
    @functools.cache
    def rest(i, j):
        if i == len(hypothesis) or j == len(reference):
            return len(hypothesis) - i + len(reference) - j
        options = [1 + rest(i + 1, j), 1 + rest(i, j + 1)]
        if hypothesis[i] == reference[j] or reference[j] in substitutes:
            options.append((hypothesis[i] != reference[j]) + rest(i + 1, j + 1))
        return min(options)

    return rest(0, 0)


def costs(hypothesis, reference, alignment, positions):
    return (positions != hypothesis.slots).sum(1) + missing_tokens(alignment, reference).sum(1)


def rebuild(hypothesis, reference, alignment, positions, order):
    moved = hypothesis.reposition(positions)
    counts = gap_counts(np.take_along_axis(alignment, order[:, : moved.ids.shape[1]], 1))
    return spelled(moved.insert(counts).fill(reference.ids[missing_tokens(alignment, reference)]))


@pytest.mark.parametrize(
    ("hypothesis", "reference", "cost", "labels", "gaps"),
    [
        ("", "abc", 3, "01", "3"),
        ("abc", "abc", 0, "01234", "0000"),
        ("cba", "abc", 2, "03214", "0000"),
        ("az", "aa", 1, "0113", "000"),
        ("azb", "acb", 2, "01034", "0010"),
        ("dcba", "abcd", 4, "040325", "00001"),
        ("ab", "", 2, "0003", "000"),
        ("ba", "ab", 2, "0023", "001"),
    ],
)
def test_the_paper_oracle_gives_the_original_labels(hypothesis, reference, cost, labels, gaps):
    hypothesis, reference = letters([hypothesis]), letters([reference])
    alignment, positions = paper_oracle(hypothesis, reference)
    assert costs(hypothesis, reference, alignment, positions) == [cost]
    assert "".join(map(str, positions[0].clip(min=0))) == labels
    assert "".join(map(str, gap_counts(alignment)[0])) == gaps


def test_the_paper_oracle_rebuilds_the_reference_at_the_cost_of_a_slow_search():
    starts, goals = random_texts(0), random_texts(1)
    hypothesis, reference = letters(starts), letters(goals)
    alignment, positions = paper_oracle(hypothesis, reference)
    order = sorted_positions(alignment != DELETE, alignment)
    assert rebuild(hypothesis, reference, alignment, positions, order) == goals
    expected = [slow_distance(start, goal, start) for start, goal in zip(starts, goals, strict=True)]
    assert costs(hypothesis, reference, alignment, positions).tolist() == expected


@pytest.mark.parametrize("origin", [Origin.MODEL, Origin.LEXICON, Origin.TERM])
def test_our_oracle_rebuilds_the_reference_and_keeps_all_that_it_may(origin):
    starts, goals = random_texts(2), random_texts(3)
    hypothesis, reference = letters(starts, origin), letters(goals)
    alignment = moving_oracle(hypothesis, reference)
    positions = sorted_positions(alignment != DELETE, alignment)
    assert rebuild(hypothesis, reference, alignment, positions, positions) == goals
    for start, goal, kept in zip(starts, goals, (alignment != DELETE).sum(1) - 2, strict=True):
        if origin == Origin.MODEL:
            assert kept == (len(start) + len(goal) - slow_distance(start, goal, "")) / 2
        else:
            assert kept == (Counter(start) & Counter(goal)).total()


def test_our_oracle_keeps_a_constraint_rather_than_the_models_copy_of_it():
    hypothesis = Sequences(
        letters(["aa", "aa"]).ids, np.array([[0, Origin.TERM, 0, 0], [0, 0, Origin.TERM, 0]])
    )
    assert moving_oracle(hypothesis, letters(["a", "a"])).tolist() == [[0, 1, DELETE, 2], [0, DELETE, 1, 2]]


def test_the_papers_noise_drops_at_least_one_token_and_shuffles_locally():
    noised = spelled(paper_noise(letters(["abcdef"] * 500), np.random.default_rng(0)))
    assert {len(text) for text in noised} == set(range(6))
    shifts = {abs(place - sorted(text).index(letter)) for text in noised for place, letter in enumerate(text)}
    assert shifts == {0, 1, 2}


def test_sampled_terms_are_whole_phrases_of_the_reference():
    terms = sampled_terms(letters(["abcdefgh"] * 200), np.random.default_rng(0))
    phrases = set()
    for text, origins in zip(spelled(terms), terms.origins[:, 1:], strict=True):
        marked = "".join(
            " " * int(origin == Origin.TERM) + letter for letter, origin in zip(text, origins, strict=False)
        )
        assert marked.startswith(" ") and len(set(text)) == len(text)
        phrases.update(marked.split())
    assert all(phrase in "abcdefgh" for phrase in phrases)
    assert {1, 2, 3} <= set(map(len, phrases))


def test_damaged_text_loses_tokens_and_borrows_others():
    damaged = spelled(
        damaged_text(letters(["abcdefgh", "stuvwxyz"] * 100), Origin.TEXT, np.random.default_rng(0))
    )
    assert any(set(text) < set("abcdefgh") for text in damaged[::2])
    assert any(set(text) & set("stuvwxyz") for text in damaged[::2])
