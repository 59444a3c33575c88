import html
import json
import shutil
from dataclasses import replace

import lxml.html
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hf_knn_diverse import Candidate, DiverseTranslator, Match, Translation, UserError, explain
from hf_knn_diverse.page.differences import differences, words
from hf_knn_diverse.page.rendering import Explanation, segment_of
from tests import slow

MARKUP = '<script>document.title="run"</script> & "><img src=x> 日本語'


@pytest.fixture(scope="module")
def explained(espresso):
    return explain(espresso.translator, [espresso.sources[0], "Press <b>OK</b> to descale {name}."], n=4)


def test_tokens_join_to_the_candidate_and_cite_pairs_that_hold_them(explained):
    for segment in json.loads(explained.to_json())["segments"]:
        for candidate in segment["candidates"]:
            assert "".join(token["text"] for token in candidate["tokens"]) == candidate["text"]
    segment = explained.segments[0]
    assert "Siebträger" not in segment["without_store"]
    (token,) = [token for token in segment["candidates"][0]["tokens"] if token["text"] == "träger"]
    assert token["store_share"] > 0.5
    assert token["pairs"]
    assert all("träger" in pair["target"] for pair in token["pairs"])


def test_a_stored_translation_is_marked(tiny):
    translator = DiverseTranslator(tiny().model, tiny().tokenizer, tiny().store)
    explanation = explain(translator, "the dog", n=2)
    assert [each["stored"] for each in explanation.segments[0]["candidates"]] == [True, False]
    assert explanation.to_html().count("stored, ") == 1


def test_a_tokens_share_is_the_stores_part_of_its_probability(tiny):
    it = tiny()
    translator = DiverseTranslator(it.model, it.tokenizer, it.store)
    (segment,) = explain(translator, "the dog", n=1, k=4, weight=0.6, temperature=5).segments
    p_model, query = slow.model_step(it.model, it.tokenizer("the dog")["input_ids"], [])
    p_model[translator.codec.banned_ids] = 0
    p_model /= p_model.sum()
    mixed = slow.papers_rule(p_model, query, it.store, 4, 0.6, 5)
    first, token = segment["candidates"][0]["tokens"][0], mixed.argmax()
    assert first["probability"] == pytest.approx(mixed[token], abs=1e-3)
    assert first["store_share"] == pytest.approx(1 - 0.4 * p_model[token] / mixed[token], abs=2e-3)


@pytest.mark.parametrize(
    ("first", "pieces", "expected"),
    [
        ("die rote Katze", ["die", " rot", "en", " Katze"], [(0, 0), (1, 0), (1, 0), (0, 0)]),
        ("die rote Katze", ["die", " Katze"], [(0, 1), (0, 0)]),
        ("猫が好き", ["犬", "が", "好き"], [(1, 0), (0, 0), (0, 0)]),
    ],
)
def test_differences_mark_whole_words_and_gaps(first, pieces, expected):
    assert differences(first, pieces) == expected


@given(st.text())
def test_words_join_to_their_text_and_never_differ_from_it(text):
    assert "".join(words(text)) == text
    assert not any(map(any, differences(text, words(text))))


def test_users_text_stays_text_on_the_page_and_in_a_notebook():
    translation = Translation(MARKUP, [Candidate(MARKUP, -1.0)])
    evidence = {
        "text": MARKUP,
        "probability": 1,
        "store_share": 1,
        "pairs": [{"source": MARKUP, "target": MARKUP}],
    }
    rounds = [{"before": [MARKUP], "after": [MARKUP], "moves": [], "deletions": [0], "insertions": [0]}]
    segments = [
        segment_of(replace(translation, match=Match(MARKUP + " a", MARKUP, 0.9)), [[evidence]])
        | {"without_store": MARKUP},
        {"source": MARKUP, "draft": MARKUP, "text": MARKUP, "rounds": rounds},
    ]
    page = lxml.html.fromstring(Explanation(segments, MARKUP, MARKUP).to_html())
    assert not page.xpath("//script | //*[@src or @href]")
    assert page.body.text_content().count(MARKUP) == 13
    frame = lxml.html.fragment_fromstring(translation._repr_html_())
    assert html.escape("<script>") in frame.get("srcdoc")


def test_too_many_segments_are_refused(espresso):
    with pytest.raises(UserError, match="at most 200"):
        explain(espresso.translator, iter(lambda: "a", None))


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_the_keyboard_and_the_pointer_show_a_tokens_pairs(explained, tmp_path):
    from playwright.sync_api import expect, sync_playwright

    (tmp_path / "page.html").write_text(explained.to_html(), "utf-8")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        requests = []
        page.on("request", lambda request: requests.append(request.url))
        page.goto((tmp_path / "page.html").as_uri())
        shown = page.locator(".why:visible")
        expect(shown).to_have_count(0)
        page.keyboard.press("Tab")  # the first source
        page.keyboard.press("Tab")
        expect(shown).to_contain_text(
            explained.segments[0]["candidates"][0]["tokens"][0]["pairs"][0]["target"]
        )
        page.set_viewport_size({"width": 700, "height": 400})
        for _ in range(40):
            page.keyboard.press("Tab")
        expect(shown).to_be_in_viewport(ratio=1)
        page.locator("td .token[tabindex]", has_text="%").filter(has_text="portafilter").last.hover()
        expect(shown).to_contain_text("portafilter")
        assert requests == [page.url]
