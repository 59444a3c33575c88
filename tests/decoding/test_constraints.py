import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hf_knn_diverse import DiverseTranslator
from hf_knn_diverse.corpus import PLACEHOLDER, placeholders_match
from hf_knn_diverse.decoding.constraints import Debt

PARTS = ["%s", "%d", "%lu", "%m", "%%", "{name}", "{0}", "<b>", "</b>", "the", "cat", "[b]", "50%", "\n"]


def accepts(source, text):
    debt = Debt.of(source, PLACEHOLDER.findall(source))
    for character in text:
        debt = debt and debt.after(character)
    return bool(debt and not debt.size)


@pytest.mark.parametrize(
    ("source", "text", "expected"),
    [
        ("%s has %d", "%s hat %d", True),
        ("%s has %d", "%d hat %s", False),
        ("%s has %d", "%2$d hat %1$s", True),
        ("%s has %d", "%2$d hat %s", False),
        ("%s has %d", "%s hat", False),
        ("%s", "%s %s", False),
        ("%s", "% s %s", False),
        ("{a} {b}", "{b} {a}", True),
        ("%s: %m", "%m: %s", True),
        ("no file", "keine %s", False),
        ("5 percent", "5 % mehr", True),
        ("5 percent", "5 %s", False),
        ("a < b <i>", "a < b <i>", True),
    ],
)
def test_which_texts_pay_a_sources_debt(source, text, expected):
    assert accepts(source, text) is expected


@given(*[st.lists(st.sampled_from(PARTS[:10]), max_size=3).map(" ".join)] * 2)
def test_the_debt_agrees_with_the_metric(source, text):
    assert accepts(source, text) == placeholders_match(source, text)
    assert accepts(source, source)


@pytest.mark.parametrize("architecture", ["t5", "gpt2"])
@settings(max_examples=15)
@given(
    st.lists(st.sampled_from(PARTS), min_size=1, max_size=4).map(" ".join),
    st.sampled_from(["spread", "groups", "sample"]),
    st.sampled_from([1, 3]),
)
def test_even_a_random_model_keeps_every_placeholder(tiny, architecture, text, search, n):
    it, source = tiny(architecture), f"a {text} dog"
    (translation,) = DiverseTranslator(it.model, it.tokenizer, it.store)(source, n=n, search=search)
    assert len(translation.candidates) == n
    for candidate in translation.candidates:
        assert placeholders_match(source, candidate.text)
        assert candidate.text.count("\n") == source.count("\n")
