"""The fast metrics against plain loops over sacrebleu."""

import math
import random
from itertools import permutations
from statistics import mean

import numpy as np
import pytest
import sacrebleu

from hf_knn_diverse import UserError, metrics
from hf_knn_diverse.metrics import diversity
from hf_knn_diverse.metrics.bootstrap import resample
from hf_knn_diverse.metrics.tokenization import WordSplitter

WORDS = ["the", "the", "cat", "sat,", "on", "3.5", "mats."]


def random_lists(seed, sizes, sentences=12):
    rng = random.Random(seed)
    return [
        [" ".join(rng.choices(WORDS, k=rng.randint(0, 12))) for _ in range(rng.choice(sizes))]
        for _ in range(sentences)
    ]


def streams(references):
    return [
        [texts[n] if n < len(texts) else None for texts in references]
        for n in range(max(map(len, references)))
    ]


def ranked(candidates, references, sentence_score, best_first=True):
    return [
        sorted(texts, key=lambda text: sentence_score(text, answers).score, reverse=best_first)
        for texts, answers in zip(candidates, references, strict=True)
    ]


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("sizes", [[5], [1, 2, 6]])
def test_dp_equals_the_double_loop(monkeypatch, seed, sizes):
    monkeypatch.setattr(diversity, "_PAIRS_AT_ONCE", 100)
    lists = random_lists(seed, sizes)
    differences = []  # once for each sentence that the pair covers
    for i, j in permutations(range(max(map(len, lists))), 2):
        both = [texts for texts in lists if len(texts) > max(i, j)]
        bleu = sacrebleu.corpus_bleu([texts[i] for texts in both], [[texts[j] for texts in both]])
        differences += [100 - bleu.score] * len(both)
    assert metrics.dp(lists) == pytest.approx(mean(differences), abs=1e-9)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("reference_counts", [[1], [3], [1, 2]])
def test_bleu_and_chrf_equal_sacrebleu(seed, reference_counts):
    lists, references = random_lists(seed, [1, 4, 5]), random_lists(seed + 100, reference_counts)
    by_bleu = ranked(lists, references, sacrebleu.sentence_bleu)
    by_chrf = ranked(lists, references, sacrebleu.sentence_chrf)
    bleu, chrf = sacrebleu.BLEU(), sacrebleu.CHRF()
    report = metrics.evaluate_candidates(lists, references)
    for name, metric, picks in [
        ("bleu", bleu, [texts[0] for texts in lists]),
        ("oracle_bleu", bleu, [texts[0] for texts in by_bleu]),
        ("median_bleu", bleu, [texts[math.ceil(len(texts) / 2) - 1] for texts in by_bleu]),
        ("chrf", chrf, [texts[0] for texts in lists]),
        ("oracle_chrf", chrf, [texts[0] for texts in by_chrf]),
        (
            "worst_chrf",
            chrf,
            [texts[0] for texts in ranked(lists, references, sacrebleu.sentence_chrf, False)],
        ),
    ]:
        expected = pytest.approx(metric.corpus_score(picks, streams(references)).score, abs=1e-9)
        assert getattr(metrics, name)(lists, references) == report[name] == expected, name
    assert report["signature"] == str(bleu.get_signature())


def test_mbr_is_the_mean_sentence_chrf():
    for texts in [*random_lists(0, [1, 6]), ["", "a", "猫 だ"], [""], []]:
        expected = [mean(sacrebleu.sentence_chrf(text, [other]).score for other in texts) for text in texts]
        assert metrics.mbr_chrf(texts) == pytest.approx(expected)


def test_splitting_word_by_word_equals_13a():
    rng, split, whole = random.Random(0), WordSplitter([]), sacrebleu.BLEU().tokenizer
    pieces = [*"a1.,-  \n\t\xa0(", "&amp;", "&quot;", "<skipped>"]
    for _ in range(5000):
        text = "".join(rng.choices(pieces, k=rng.randint(0, 10)))
        assert split(text) == whole(text.rstrip()).split(), repr(text)


@pytest.mark.parametrize(
    ("language", "hypothesis", "reference", "tokenize"),
    [
        ("ja_JP", "猫が窓のそばで寝ている。", "猫が窓のそばで眠っている。", "ja-mecab"),
        ("zh-Hans", "小猫在窗边睡觉。", "小猫在窗户旁边睡觉。", "zh"),
        ("th", "แมวนอนหลับ", "แมวกำลังนอนหลับ", "char"),
        ("de", "Die Katze schläft am Fenster.", "Die Katze schläft am Ofen.", "13a"),
    ],
)
def test_the_tokenizer_follows_the_language_or_the_script(language, hypothesis, reference, tokenize):
    oracle = sacrebleu.BLEU(tokenize=tokenize)
    expected = metrics.Bleu(
        oracle.corpus_score([hypothesis], [[reference]]).score, str(oracle.get_signature())
    )
    assert metrics.corpus_bleu([hypothesis], [reference], language) == expected
    assert metrics.corpus_bleu([hypothesis], [reference]) == expected
    assert "tok:none" in metrics.corpus_bleu([hypothesis], [reference], language, "none").signature


def test_counts_and_rates():
    lists = [["a b", "a b", "a c d e"], ["%s x"], []]
    assert metrics.distinct_candidates(lists) == 1.5
    assert metrics.distinct_n(lists[:1], 1) == 5 / 8
    assert metrics.distinct_n(lists, 2) == pytest.approx(mean([4 / 5, 1]))
    assert metrics.length_ratio(lists, ["a b", "x y z", ""]) == pytest.approx(mean([4 / 3, 1]))
    report = metrics.evaluate_candidates(lists, ["a"] * 3, sources=["plain", "%d", ""])
    assert (
        report["placeholder_match_rate"] == metrics.placeholder_match_rate(lists, ["plain", "%d", ""]) == 0.8
    )
    assert report["placeholder_match_rate_where_present"] == 0


def test_undefined_scores_are_none_and_mistakes_are_errors():
    assert metrics.evaluate_candidates(["a b"], ["a b"], bootstrap=5)["dp"] is None
    with pytest.raises(UserError, match="candidates for 2 sentences, but references for 3"):
        metrics.bleu(["a", "b"], ["a", "b", "c"])
    with pytest.raises(UserError, match="nothing to evaluate"):
        metrics.dp([])


def test_the_bootstrap_equals_scoring_each_resampled_test_set():
    lists, baseline, references = random_lists(0, [2, 3]), random_lists(1, [3]), random_lists(2, [1])
    report = metrics.evaluate_candidates(lists, references, baseline=baseline, bootstrap=15, seed=3)
    draws = [np.repeat(range(12), counts.astype(int)) for counts in resample(12, 15, 3)[1:]]
    ours, theirs = (
        [
            metrics.evaluate_candidates([system[i] for i in draw], [references[i] for i in draw])
            for draw in draws
        ]
        for system in (lists, baseline)
    )
    for name, interval in report["intervals"].items():
        scores, others = np.array([each[name] for each in ours]), np.array([each[name] for each in theirs])
        assert interval == pytest.approx(np.percentile(scores, [2.5, 97.5]))
        assert report["baseline"][name]["interval"] == pytest.approx(
            np.percentile(scores - others, [2.5, 97.5])
        )


def test_p_values_tell_a_real_gain_from_none():
    lists, references = random_lists(0, [1], 40), random_lists(1, [1], 40)
    same = metrics.evaluate_candidates(lists, references, baseline=lists)["baseline"]["bleu"]
    better = metrics.evaluate_candidates(references, references, baseline=lists)["baseline"]["bleu"]
    assert (same["p_value"], same["interval"]) == (1, [0, 0])
    assert better["p_value"] < 0.01


def test_changed_numbers_and_dropped_sentences_are_counted():
    sources = ["Take 1,500 mg for two days.", "It failed. Please try again later."]
    references = ["1.500 mg für 2 Tage.", "Das ging schief. Versuchen Sie es später."]
    lists = [
        ["1500 mg für zwei Tage.", "1.500 mg für 2 Tage.", "1.200 mg für 2 Tage.", "Für zwei Tage."],
        [
            "Das ging schief.",
            "Das ging schief, versuchen Sie es später.",
            "Fehler. Später.",
            "Fehler 7. Später.",
        ],
    ]
    report = metrics.evaluate_candidates(lists, references, sources=sources)
    assert (report["changed_number_rate"], report["dropped_sentence_rate"]) == (3 / 8, 1 / 8)
