import pytest

from hf_knn_diverse import UserError


def tmx(*units, prolog=""):
    variant = '<tuv xml:lang="{}"><prop type="x">no</prop><seg>{}</seg></tuv>'
    body = "".join(f"<tu>{''.join(variant.format(*item) for item in unit.items())}</tu>" for unit in units)
    return f'{prolog}<tmx version="1.4"><header/><body>{body}</body></tmx>'


@pytest.mark.parametrize(
    ("segment", "text"),
    [
        ('a <bpt i="1">&lt;b></bpt>b<ept i="1">&lt;/b></ept>.', "a b."),
        ("a <ph>&lt;img alt='<sub>no</sub>'></ph> <hi>b <hi>c</hi></hi><!-- no -->", "a b c"),
        ("a<ph>&lt;br/></ph>b", "a b"),
        ("a\n      b", "a b"),
        ("a\nb  &amp; <![CDATA[<c>]]>", "a\nb  & <c>"),
    ],
)
def test_inline_codes_do_not_leak(read, save, segment, text):
    assert read(save("a.tmx", tmx({"de": "x", "en": segment}))) == [(text, "x")]


@pytest.mark.parametrize("encoding", ["utf-16", "windows-1252"])
def test_tmx_is_read_in_its_declared_encoding(read, save, encoding):
    prolog = f'<?xml version="1.0" encoding="{encoding}"?><!DOCTYPE tmx SYSTEM "tmx14.dtd">'
    content = tmx({"EN-us": "a", "de": "ä"}, {"en_US": "b", "DE": "ö"}, prolog=prolog)
    assert read(save("a.tmx", content.replace("xml:lang", "lang"), encoding)) == [("a", "ä"), ("b", "ö")]


def test_a_merged_memory_may_mix_a_language_with_one_of_its_regions(read, save):
    path = save("a.tmx", tmx({"en-US": "no", "en": "a", "de": "A"}, {"en-US": "b", "de-DE": "B"}))
    assert read(path) == [("a", "A"), ("b", "B")]


def test_regions_that_differ_anywhere_in_the_file_must_be_chosen(read, save):
    path = save("a.tmx", tmx({"en-US": "color", "de": "Farbe"}, {"en-GB": "colour", "de": "Farbe"}))
    with pytest.raises(UserError, match="en-gb or en-us"):
        read(path)
    with pytest.raises(UserError, match="languages are: de, en-gb, en-us"):
        read(path, "en-GB", "fr")
    assert read(path, "en_gb", "de-DE") == [("colour", "Farbe")]


@pytest.mark.parametrize(
    "doctype", ['[<!ENTITY e SYSTEM "{text}">]', 'SYSTEM "{dtd}"', '[<!ENTITY % p SYSTEM "{dtd}"> %p;]']
)
def test_outside_entities_are_never_read(read, save, doctype):
    doctype = doctype.format(text=save("b.txt", "outside"), dtd=save("b.dtd", '<!ENTITY e "outside">'))
    with pytest.raises(UserError, match="never read"):
        read(save("a.tmx", tmx({"en": "a &e;", "de": "b"}, prolog=f"<!DOCTYPE tmx {doctype}>")))


def test_entities_cannot_multiply(read, save):
    entities = '<!ENTITY e0 "ha">' + "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(7))
    with pytest.raises(UserError, match="amplification"):
        read(save("a.tmx", tmx({"en": "&e7;", "de": "b"}, prolog=f"<!DOCTYPE tmx [{entities}]>")))


XLIFF_1 = """<xliff version="1.2" xmlns="urn:oasis:names:tc:xliff:document:1.2" xmlns:sdl="urn:sdl">
<file source-language="en-US" target-language="de-DE"><body>
<trans-unit><source>a <g id="1">b</g><x id="2"/></source><target>A <g id="1">B</g></target>
  <alt-trans><source>no</source><target>no</target></alt-trans></trans-unit>
<trans-unit><source>no</source><alt-trans><target>no</target></alt-trans></trans-unit>
<trans-unit><source>no</source><target state="new">no</target></trans-unit>
<trans-unit><source>no</source><target state="needs-review-translation">nein</target></trans-unit>
<group translate="no"><trans-unit><source>no</source><target>no</target></trans-unit></group>
<trans-unit><source>c. no.</source>
  <seg-source><mrk mtype="seg" mid="1">c.</mrk> <mrk mtype="seg" mid="2">no.</mrk></seg-source>
  <target><mrk mtype="seg" mid="2">nein.</mrk>
    <mrk mtype="seg" mid="1">C<mrk mtype="x-sdl-deleted">no</mrk>.</mrk></target>
  <sdl:seg-defs><sdl:seg id="1" conf="Translated"/><sdl:seg id="2" conf="Draft"/></sdl:seg-defs></trans-unit>
</body></file>
<file source-language="en-US" target-language="fr"><body>
<trans-unit><source>no</source><target>non</target></trans-unit></body></file></xliff>"""

XLIFF_2 = """<xliff version="2.0" xmlns="urn:oasis:names:tc:xliff:document:2.0" srcLang="en" trgLang="de">
<file id="f"><unit id="1"><originalData><data id="d">no</data></originalData>
<segment><source>a <pc id="1">b</pc><ph id="2" dataRef="d"/></source><target>A B</target></segment>
<ignorable><source>no</source><target>no</target></ignorable>
<segment state="final"><source>c.</source><target>C.</target></segment>
<segment state="initial"><source>no</source><target>nein</target></segment>
<segment><source>no</source></segment></unit></file></xliff>"""


@pytest.mark.parametrize(
    ("content", "log"),
    [
        (XLIFF_1, "6 of 8 entries (2 untranslated, 2 fuzzy or awaiting review, 1 marked as not"),
        (XLIFF_2, "2 of 4 entries (1 fuzzy or awaiting review, 1 untranslated)"),
    ],
    ids=["1.2", "2.0"],
)
def test_xliff_gives_its_finished_segments_in_either_direction(read, save, caplog, content, log):
    path = save("a.xlf", content)
    assert read(path) == [("a b", "A B"), ("c.", "C.")]
    assert read(path, "de", "en") == [("A B", "a b"), ("C.", "c.")]
    assert log in caplog.text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_the_control_characters_that_trados_writes_cost_no_text(read, save, encoding):
    units = [
        {"en": f"e&#x1E;mail &amp; 😀 {number}", "de": "a&#x1F;b&#11;c&#10;d&#38;"} for number in range(3_000)
    ]
    expected = [(f"e-mail & 😀 {number}", "ab c\nd&") for number in range(3_000)]
    assert read(save("a.tmx", tmx(*units), encoding)) == expected
