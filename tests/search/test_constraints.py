import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hf_knn_diverse import DiverseTranslator
from hf_knn_diverse.search.beams import Beams, Options
from hf_knn_diverse.search.constraints.placeholders import OPENERS, PendingPlaceholders
from hf_knn_diverse.search.constraints.required import RequiredTexts
from hf_knn_diverse.search.constraints.terms import initial_of
from hf_knn_diverse.text.placeholders import PLACEHOLDER, placeholders_match
from hf_knn_diverse.tokenization.codec import Codec
from hf_knn_diverse.tokenization.sentence import prepare
from hf_knn_diverse.tokenization.task import Task
from hf_knn_diverse.tokenization.token_texts import TokenTexts

PARTS = ["%s", "%d", "%lu", "%m", "%%", "{name}", "{0}", "<b>", "</b>", "the", "cat", "[b]", "50%"]
CARRIED = ["\n", r"\d", "~", "😀", "Łódź"]


def accepts(source, text, required=None):
    pending = PendingPlaceholders.of(source, required or PLACEHOLDER.findall(source))
    for character in text:
        pending = pending and pending.after(character)
    return bool(pending and not pending.remaining_texts)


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
        ("5 percent", "5 %02d", False),
        ("5 percent", "5 %.2f", False),
        ("5 percent of %s", "5 %. Von %s", True),
        ("5 percent", "der 5%-Anteil", True),
        ("a < b <i>", "a < b <i>", True),
    ],
)
def test_which_texts_hold_a_sources_placeholders(source, text, expected):
    assert accepts(source, text) is expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Die [x] Dvorak [1]", True),
        ("Dvor [1]", False),
        ("Dvorak [1] [1]", False),
        ("Dvorak [12] [1]", False),
    ],
)
def test_stand_ins_are_required_and_cannot_be_invented(text, expected):
    assert accepts("[1] [x] Dvorak", text, ["[1]", "Dvorak"]) is expected


@given(*[st.lists(st.sampled_from(PARTS[:10]), max_size=3).map(" ".join)] * 2)
def test_the_automaton_agrees_with_the_metric(source, text):
    assert accepts(source, text) == placeholders_match(source, text)
    assert accepts(source, source)


@pytest.mark.parametrize("architecture", ["t5", "gpt2"])
@settings(max_examples=15)
@given(
    st.lists(st.sampled_from(PARTS + CARRIED), min_size=1, max_size=4).map(" ".join),
    st.sampled_from(["spread", "groups", "sample"]),
    st.sampled_from([1, 3]),
)
def test_even_a_random_model_keeps_every_placeholder(tiny, architecture, text, search, n):
    it, source = tiny(architecture), f"a {text} dog"
    translator = DiverseTranslator(it.model, it.tokenizer, it.store)
    (translation,) = translator(source, n=n, search=search, keep_meaning=False)  # it babbles numbers
    assert len(translation.candidates) == n
    for candidate in translation.candidates:
        assert placeholders_match(source, candidate.text)
        assert all(candidate.text.count(part) == source.count(part) for part in CARRIED)


def test_a_beam_that_wants_to_end_too_early_writes_its_placeholder_and_falls_behind(tiny):
    codec = Codec(tiny().model, tiny().tokenizer, Task("en", "de"))
    sentences = prepare(codec, ["%s"], 512, 20)
    constraint = RequiredTexts(sentences, TokenTexts(codec, OPENERS, initial_of), codec.end_ids)
    tokens = np.array([[codec.tokenizer.convert_tokens_to_ids(["</s>", "%", "a"])] * 2])
    scores = np.log([[[0.98, 0.001, 0.019], [0.001, 0.001, 0.998]]])
    options = constraint.restrict(Options(tokens, scores, scores, np.zeros_like(tokens)), Beams.start(1, 2))
    ending, going_on = options.scores[0]
    assert ending.argmax() == 1
    assert ending.max() < going_on[1:].min()


def test_half_a_stand_in_is_refused_unless_the_source_has_such_a_bracket():
    assert not accepts("a [b] c", "a [b] c]", ["[b]"])
    assert accepts("a [b] [c d]", "a [b] [c d]", ["[b]"])
