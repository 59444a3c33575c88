import json

import lxml.html

from hf_editor.explanation import explanation_of
from hf_editor.segments import Segment
from hf_editor.translator import EditorTranslator


def test_the_page_shows_each_rounds_insertions_and_the_result(trained, pairs):
    results = EditorTranslator.from_pretrained(str(trained))([Segment(pairs[0][0], draft=""), ""])
    explanation = explanation_of(results)
    page = lxml.html.fromstring(explanation.to_html())
    inserted = [edits.after[index] for edits in results[0].rounds for index in edits.insertions]
    assert page.xpath("//td//ins/text()") == inserted != []
    assert page.xpath("//td/b/text()") == [results[0].text]
    assert len(json.loads(explanation.to_json())["segments"]) == 1
