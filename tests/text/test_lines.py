import pytest
from hypothesis import given
from hypothesis import strategies as st

from hf_knn_diverse.text.lines import line_spans, unwrapped, wrapped_like
from hf_knn_diverse.text.placeholders import PLACEHOLDER


@pytest.mark.parametrize(
    "lines",
    [
        ["The kettle did not\nboil in time."],
        ["Wait for the\nKettle"],
        ["A cup that stands under the spout for too long will cool, so\nAnna warms it first."],
        ["could not reach the grinder within the time that\n  was set"],
        ["お湯が沸くまで\nお待ちください。"],
        ["Warning", "The tank is empty."],
        ["The tank is empty.", "fill it."],
        ["open the lid", "close the lid"],
        ["Usage:", "brew [OPTION]"],
        ["Do all of these before you switch the machine on", "- fill the tank", "- lock the handle."],
        ["Weight: %s", "Roast: %s"],
        ["The kettle did not\nboil in time.", "Try\u00a0again."],
    ],
)
def test_which_lines_stand_alone(lines):
    text = "\n".join(lines)
    assert [text[slice(*span)] for span in line_spans(text)] == lines


def test_a_tab_and_a_blank_line_always_part_a_text():
    text = "the size of the \t cup and the\r\n\r\nsaucer."
    assert [text[slice(*span)] for span in line_spans(text)] == ["the size of the", "cup and the", "saucer."]


@given(st.text("ab. \n\t\r,", max_size=30).map(str.strip))
def test_only_space_lies_between_the_lines(text):
    spans = line_spans(text)
    assert "".join(text.split()) == "".join("".join(text[slice(*span)].split()) for span in spans)
    assert spans == sorted(spans) and (spans[0][0], spans[-1][1]) == (0, len(text))


@pytest.mark.parametrize(
    ("source", "text", "wrapped"),
    [
        ("one two\n  six ten", "eins zwei drei vier", "eins zwei\n  drei vier"),
        ("one two\nsix ten", 'ein <a href="x">b</a>', 'ein\n<a href="x">b</a>'),
        ("one\ntwo\nsix", "Wort", "Wort"),
        ("one two\nsix ten", "お湯を沸かす", "お湯を\n沸かす"),
    ],
)
def test_a_translation_is_wrapped_like_its_source(source, text, wrapped):
    assert wrapped_like(source, text) == wrapped
    assert unwrapped(wrapped) == text
    assert PLACEHOLDER.findall(wrapped) == PLACEHOLDER.findall(text)
