"""Content that a translation tool has locked, protected or left unconfirmed."""

import pytest
from lxml import etree

from hf_knn_diverse import Candidate, Translation
from hf_knn_diverse.corpus import fill_document


def xliff_1(*units):
    spaces = 'xmlns:m="http://www.memsource.com/mxlf/2.0" xmlns:mq="MQXliff"'
    unit = '<trans-unit id="{}" {}><source>{}</source><target>{}</target></trans-unit>\n'
    body = "".join(unit.format(number, *each) for number, each in enumerate(units))
    return f'<xliff {spaces}><file source-language="en" target-language="de">\n{body}</file></xliff>'


@pytest.fixture
def fill(save, tmp_path):
    def fill(content, *changes):
        def translate(texts):
            made = [[change(text) for change in changes or [str.swapcase]] for text in texts]
            fix = lambda text: text.replace("<X", "<x").replace("</X", "</x")  # noqa: E731
            return [
                Translation(text, [Candidate(fix(each), 0) for each in its])
                for text, its in zip(texts, made, strict=True)
            ]

        report = fill_document(save("a.xlf", content), tmp_path / "b.xlf", translate, overwrite=True)
        return etree.parse(tmp_path / "b.xlf"), report

    return fill


def targets(tree):
    return ["".join(each.itertext()) for each in tree.iter("{*}target")]


@pytest.mark.parametrize(
    "span",
    [
        '<mrk id="1" translate="no">Crema <pc id="2">Pro</pc></mrk>',
        '<mrk id="1" mtype="protected">Crema Pro</mrk>',
        '<sm id="1" translate="no"/>Crema <ph id="2"/>Pro<em startRef="1"/>',
    ],
)
def test_a_protected_span_keeps_its_text_and_its_markup(fill, span):
    document = (
        '<xliff xmlns="urn:oasis:names:tc:xliff:document:2.0" srcLang="en" trgLang="de"><file>'
        f"<unit><segment><source>buy {span} now</source></segment></unit></file></xliff>"
    )
    tree, _ = fill(document, str.swapcase, str)
    assert f"<target>BUY {span} NOW</target>" in etree.tostring(tree, encoding="unicode")
    assert tree.findtext(".//{*}note") == "buy Crema Pro now"


def test_locked_units_are_left_and_filled_ones_are_unconfirmed(fill, read, tmp_path):
    tree, _ = fill(
        xliff_1(
            ('m:locked="true"', "a", ""),
            ('mq:locked="locked"', "b", ""),
            ('m:locked="false" m:confirmed="1"', "c", ""),
            ('mq:status="NotStarted"', "d", "d"),
            ('mq:status="ManuallyConfirmed"', "e", "e"),
        )
    )
    assert targets(tree) == ["", "", "C", "D", "e"]
    assert [list(unit.attrib.values())[-1] for unit in tree.iter("{*}trans-unit")][2:4] == [
        "0",
        "MachineTranslated",
    ]
    assert read(tmp_path / "b.xlf") == [("e", "e")]


@pytest.mark.parametrize(
    ("attributes", "is_stored"),
    [
        ('m:confirmed="0"', False),
        ('m:confirmed="1"', True),
        ('m:confirmed="1" m:locked="true"', True),
        ('mq:status="MachineTranslated"', False),
        ('mq:status="PartiallyEdited"', False),
        ('mq:status="Proofread"', True),
        ('approved="no"', False),
        ('approved="yes"', True),
    ],
)
def test_only_confirmed_units_enter_a_store(save, read, attributes, is_stored):
    content = xliff_1(("", "a", "A"), (attributes, "b", "B"), ('m:locked="true"', "Crema", "Crema"))
    assert read(save("a.mxliff", content)) == [("a", "A"), ("b", "B")][: 1 + is_stored]


def test_phrases_tags_are_neither_dropped_nor_crossed(fill):
    content = xliff_1(("", "a {1&gt;b&lt;1} c", ""))
    bad = (lambda _: "a b c"), (lambda _: "a <1}b{1> c")
    assert targets(fill(content, *bad, str.swapcase)[0]) == ["A {1>B<1} C"]
    assert fill(content, *bad)[1].failures == [
        "line 2 (id 0) has no candidate that is complete and keeps its placeholders."
    ]
