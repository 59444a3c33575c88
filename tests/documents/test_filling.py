import random
import shutil
import subprocess

import pytest
from lxml import etree

from hf_knn_diverse import Candidate, Translation, UserError
from hf_knn_diverse.corpus import fill_document
from hf_knn_diverse.documents.filling import FillReport
from hf_knn_diverse.text.placeholders import PLACEHOLDER


def translator(candidates_of):
    return lambda lines: [
        Translation(line, [Candidate(text, 0.0) for text in candidates_of(line)]) for line in lines
    ]


TWO = translator(lambda line: [f"Ä {line}", f"B {line}"])


@pytest.fixture
def fill(save, tmp_path):
    def fill(name, content, translate=TWO, encoding="utf-8", **options):
        output = tmp_path / f"filled-{name}"
        fill_document(save(name, content, encoding), output, translate, overwrite=True, **options)
        return output

    return fill


HEADER = r"""# Kept
msgid ""
msgstr "Language: de\nContent-Type: text/plain; charset=UTF-8\n"
"Plural-Forms: nplurals=2; plural=n != 1;\n"

msgid   "Done"
msgstr "Fer"
  "tig"
#, fuzzy
msgid "Guess"
msgstr "Geraten"

"""
UNTRANSLATED = r"""#: a.c:1
#, c-format
msgid "\n  say \"%s\"\n\n%d\n"
msgstr ""

#| msgid "cat"
msgid "a cat"
msgid_plural "%d cats"
msgstr[0] ""
msgstr[1] ""

#~ msgid "Old"
#~ msgstr ""
"""
FILLED = r"""# Alternative: \n  B say \"%s\"\n\n%d\n
#: a.c:1
#, fuzzy, c-format
msgid "\n  say \"%s\"\n\n%d\n"
msgstr ""
"\n"
"  Ä say \"%s\"\n"
"\n"
"%d\n"

# Alternative[0]: B a cat
# Alternative[1]: B %d cats
#, fuzzy
#| msgid "cat"
msgid "a cat"
msgid_plural "%d cats"
msgstr[0] "Ä a cat"
msgstr[1] "Ä %d cats"

#~ msgid "Old"
#~ msgstr ""
"""
TEMPLATE = r"""#, fuzzy
msgid ""
msgstr ""
"Language: \n"
"Content-Type: text/plain; charset=CHARSET\n"
"Plural-Forms: nplurals=INTEGER; plural=EXPRESSION;\n"

"""


@pytest.mark.parametrize(("start", "newline"), [("", "\n"), ("\ufeff", "\r\n")])
def test_po_changes_only_where_it_is_filled(fill, start, newline):
    output = fill("a.po", start + (HEADER + UNTRANSLATED).replace("\n", newline))
    assert output.read_bytes().decode() == start + (HEADER + FILLED).replace("\n", newline)
    assert fill("b.po", output.read_bytes()).read_bytes() == output.read_bytes()


@pytest.mark.skipif(not shutil.which("msgfmt"), reason="needs gettext")
@pytest.mark.parametrize(
    ("header", "language", "forms"),
    [(HEADER, "de", 2), (HEADER.replace("UTF-8", "ASCII"), "de", 2), (TEMPLATE, "ru", 3), ("", "ja", 1)],
    ids=["de", "narrow charset", "template", "no header"],
)
def test_msgfmt_accepts_the_file_even_with_its_drafts(fill, header, language, forms):
    output = fill("a.po", header + UNTRANSLATED, target_lang=language)
    subprocess.run(
        ["msgfmt", "--check", "--use-fuzzy", output, "-o", "-"], check=True, stdout=subprocess.DEVNULL
    )
    assert output.read_text(encoding="utf-8").count('] "Ä') == forms


def test_a_candidate_that_would_break_the_program_is_never_used(save, tmp_path):
    path = save("a.po", HEADER + 'msgid "%s of %d"\nmsgstr ""\n')
    bad = [
        Candidate("%d von %s", 0),
        Candidate("", 0),
        Candidate("%s %d \0", 0),
        Candidate("%s %d v", 0, True),
    ]
    report = fill_document(path, tmp_path / "b.po", lambda lines: [Translation(lines[0], bad)])
    assert report == FillReport(filled=0, left=1)
    assert (tmp_path / "b.po").read_bytes() == path.read_bytes()


def test_a_partly_translated_plural_keeps_its_text(fill):
    entry = 'msgid "cat"\nmsgid_plural "cats"\nmsgstr[0] "Katze"\nmsgstr[1] ""'
    assert fill("a.po", HEADER + entry).read_text("utf-8").endswith('msgstr[0] "Katze"\nmsgstr[1] "Ä cats"')


def test_another_language_and_an_existing_output_are_refused(fill, save):
    with pytest.raises(UserError, match="declares the language de where this translation has fr"):
        fill("a.po", HEADER + UNTRANSLATED, target_lang="fr")
    path = save("a.po", HEADER + UNTRANSLATED)
    with pytest.raises(UserError, match="--overwrite"):
        fill_document(path, path, TWO)


def xliff_1(units):
    return (
        '<xliff xmlns="urn:oasis:names:tc:xliff:document:1.2" xmlns:sdl="urn:sdl" version="1.2"><!-- kept -->'
        f'<file source-language="en" target-language="de"><body>\n{units}</body></file></xliff>\n'
    )


REVIEW = 'state="needs-review-translation" state-qualifier="mt-suggestion"'


@pytest.mark.parametrize(
    ("encoding", "declaration"),
    [
        ("utf-8", ""),
        ("utf-8", '\ufeff<?xml version="1.0" encoding="utf-8"?>\n'),
        ("utf-16", '<?xml version="1.0" encoding="UTF-16"?>\n'),
        ("utf-16", ""),
        ("latin-1", '<?xml version="1.0" encoding="ISO-8859-1"?>\n'),
    ],
)
def test_xliff_1_gets_codes_line_breaks_and_alternatives(fill, encoding, declaration):
    kept = (
        '<trans-unit id="1"><source>a</source><target><![CDATA[<ä>]]></target></trans-unit>\n'
        '<trans-unit id="2" translate="no"><source>a</source></trans-unit>\n'
    )
    text = 'a <g id="1">b</g><ph id="2">&lt;i&gt;</ph>\n&lt;x1&gt; &amp; c'
    source = f'<trans-unit id="3"><source>{text}</source>'
    added = (
        f"<target {REVIEW}>Ä {text}</target>"
        f'<alt-trans origin="knn-diverse"><target>B {text}</target></alt-trans>'
    )
    before, after = (
        (declaration + xliff_1(f"{kept}{source}{new}</trans-unit>")).replace("\n", "\r\n")
        for new in ("", added)
    )
    assert fill("a.xlf", before, encoding=encoding).read_bytes() == after.encode(encoding)


def test_trados_segments_are_filled_one_by_one(fill, read):
    unit = """<trans-unit id="1"><source>a b c</source><seg-source><g id="1"><mrk mtype="seg" mid="1">a</mrk>
<mrk mtype="seg" mid="2">b</mrk></g><mrk mtype="seg" mid="3">c</mrk></seg-source>{}
<sdl:seg-defs><sdl:seg id="1"/><sdl:seg id="2"/><sdl:seg id="3" locked="true"/></sdl:seg-defs></trans-unit>"""
    partly = '<target><g id="1"><mrk mtype="seg" mid="1">A</mrk><mrk mtype="seg" mid="2"/></g></target>'
    output = fill("a.sdlxliff", xliff_1(unit.format("") + unit.format(partly)))
    first, second = etree.parse(output).iter("{*}trans-unit")
    assert [mark.text for mark in first.iterfind("{*}target//{*}mrk")] == ["Ä a", "Ä b", None]
    assert [mark.text for mark in second.iterfind("{*}target/{*}g/{*}mrk")] == ["A", "Ä b"]
    assert [seg.get("conf") for seg in second.iter("{*}seg")] == [None, "Draft", None]
    assert [alternative.get("mid") for alternative in first.iter("{*}alt-trans")] == ["1", "2"]
    assert read(output) == [("a", "A")]  # drafts never flow back into a store


def test_xliff_2_gets_a_target_language_a_state_and_notes(fill):
    document = (
        '<xliff xmlns="urn:oasis:names:tc:xliff:document:2.0" version="2.0" srcLang="en"{}><file id="f">'
        '<unit id="1">{}<segment{}><source><pc id="1">a <ph id="2"/></pc></source>{}</segment>'
        "</unit></file></xliff>"
    )
    assert fill("a.xlf", document.format("", "", "", ""), target_lang="de").read_text(
        "utf-8"
    ) == document.format(
        ' trgLang="de"',
        '<notes><note category="alternative">B a </note></notes>',
        ' state="initial" subState="knn-diverse:needs-review"',
        '<target><pc id="1">Ä a <ph id="2"/></pc></target>',
    )


def test_any_order_of_tags_gives_valid_codes(fill):
    def shuffled(line):
        tags, rng = PLACEHOLDER.findall(line), random.Random(0)
        return [f"{n} " + " w ".join(rng.sample(tags, len(tags))) for n in range(200)]

    source = 'a <g id="1">b <x id="2"/></g> <bpt id="3">[</bpt>c<ept id="3">]</ept>'
    output = fill(
        "a.xlf", xliff_1(f"<trans-unit><source>{source}</source></trans-unit>"), translator(shuffled)
    )
    orders = set()
    for target in etree.parse(output).iter("{*}target"):
        names = [etree.QName(code).localname for code in target.iterdescendants()]
        assert sorted(names) == ["bpt", "ept", "g", "x"]
        assert names.index("bpt") < names.index("ept")
        orders.add(tuple(names))
    assert len(orders) > 1
