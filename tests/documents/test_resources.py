"""Files in one language, and Qt's. Each expected file is written out by hand."""

import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from translate.storage import aresource, properties, ts2

from hf_knn_diverse import Candidate, Translation, UserError
from hf_knn_diverse.corpus import fill_document

WORDS = {"Open": "Öffne", "file": "Datei", "files": "Dateien", "door": "Tür", "red": "d'rot", "the": "die"}
FILES = {
    "a.json": (
        '{\n\t"a": {"b": ["Open", 1, null], "e": {}},\n\t'
        '"file": "the \\"file\\"\\n", "icon": "img/door.png"\n}\n',
        '{\n\t"a": {"b": ["Öffne", 1, null], "e": {}},\n\t'
        '"file": "die \\"Datei\\"\\n", "icon": "img/door.png"\n}\n',
    ),
    "one-line.json": ('{"a":"Open"}', '{"a":"Öffne"}'),
    "messages.json": (
        '{\n"a": {"message": "Open $X$", "description": "door", "placeholders": {"x": {"content": "$1"}}}}',
        '{\n"a": {"message": "Öffne $X$", "description": "door", "placeholders": {"x": {"content": "$1"}}}}',
    ),
    "a.arb": (
        '{\n "@@locale": "en",\n "a": "Open {x}",\n "@a": {"description": "the door"}\n}\n',
        '{\n "@@locale": "de",\n "a": "Öffne {x}",\n "@a": {"description": "the door"}\n}\n',
    ),
    "a.properties": (
        "# the door\nfile = Open \\\n   the file\n! x\nb:red {0}\nc red\nempty=\n",
        "# the door\nfile = \\u00D6ffne die Datei\n! x\nb:d''rot {0}\nc d'rot\nempty=\n",
    ),
    "a.strings": (
        '/* the "door" */\n"file" = "Open \\"%@\\"\\n"; // red\nb="door";"c" = "\\U00e9 file";\n',
        '/* the "door" */\n"file" = "Öffne \\"%@\\"\\n"; // red\nb="Tür";"c" = "é Datei";\n',
    ),
    "a.srt": (
        "1\n00:00:01,000 --> 00:00:02,000 X1:1\nOpen the\n\n2\n00:00:02,000 --> 00:00:03,000\nbig door.\n\n"
        "3\n00:00:04,000 --> 00:00:05,000\n- <i>Open!</i>\n- the file\n",
        "1\n00:00:01,000 --> 00:00:02,000 X1:1\nÖffne die\n\n2\n00:00:02,000 --> 00:00:03,000\nbig Tür.\n\n"
        "3\n00:00:04,000 --> 00:00:05,000\n- <i>Öffne!</i>\n- die Datei\n",
    ),
    "a.md": (
        "---\ntitle: Open\n---\n\n# Open\n\n- [ ] the *big*\n  `file`\n\n```sh\nOpen file\n```\n\n"
        "> Open [door] or [it](the/file).\n\n[door]: the/door\n",
        "---\ntitle: Open\n---\n\n# Öffne\n\n- [ ] die *big* `file`\n\n```sh\nOpen file\n```\n\n"
        "> Öffne [door][door] or [it](the/file).\n\n[door]: the/door\n",
    ),
    "a.xml": (
        '<resources xmlns:xliff="x">\n<!-- the -->\n<string name="a">red &amp; door</string>\n'
        '<string name="b" translatable="false">door</string><string name="c">@string/file</string>\n'
        '<string name="d">Open <b>the</b> <xliff:g id="n">file</xliff:g></string>\n'
        '<string name="e"><![CDATA[<i>door</i>]]></string><color name="f">red</color>\n'
        '<string-array name="g"><item>door</item></string-array>\n'
        '<plurals name="h"><item quantity="other">%d files</item></plurals>\n</resources>\n',
        '<resources xmlns:xliff="x">\n<!-- the -->\n<string name="a">d\\\'rot &amp; Tür</string>\n'
        '<string name="b" translatable="false">door</string><string name="c">@string/file</string>\n'
        '<string name="d">Öffne <b>die</b> <xliff:g id="n">file</xliff:g></string>\n'
        '<string name="e"><![CDATA[<i>Tür</i>]]></string><color name="f">red</color>\n'
        '<string-array name="g"><item>Tür</item></string-array>\n'
        '<plurals name="h"><item quantity="one">%d Dateien</item><item quantity="other">%d Dateien</item>'
        "</plurals>\n</resources>\n",
    ),
}
TS = """<?xml version="1.0" encoding="utf-8"?>
<!DOCTYPE TS>
<TS version="2.1" language="de_DE"><context><name>Main</name>
<message><source>Open %1</source><translation type="unfinished"></translation></message>
<message numerus="yes"><source>%n files</source>
<translation type="unfinished"><numerusform/></translation></message>
<message><source>door</source><translation>Tor</translation></message>
<message><source>the file</source><translation type="unfinished">Alt</translation></message>
<message><source>red</source><translation type="vanished"></translation></message>
</context></TS>
"""


def by_word(texts):
    def change(text):
        return re.sub(r"`.*?`|\[.*?\)|<xliff.*:g>|\w+", lambda found: WORDS.get(found[0], found[0]), text)

    return [Translation(text, [Candidate(change(text), -1.0)]) for text in texts]


def translated(path, translate=by_word, **options):
    output = path.with_name("out" + path.suffix)
    fill_document(path, output, translate, source_lang="en", target_lang="de", overwrite=True, **options)
    return output


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("name", FILES)
def test_only_the_texts_change_however_the_file_is_saved(save, name, encoding, newline):
    source, expected = (each.replace("\n", newline) for each in FILES[name])
    assert translated(save(name, source, encoding)).read_bytes() == expected.encode(encoding)


@pytest.mark.parametrize(
    ("name", "pair"),
    [
        ("a.json", ('the "file"', 'die "Datei"')),
        ("a.arb", ("Open {x}", "Öffne {x}")),
        ("a.properties", ("red {0}", "d'rot {0}")),
        ("a.strings", ("é file", "é Datei")),
        ("a.srt", ("Open the big door.", "Öffne die big Tür.")),
        ("a.md", ("Open", "Öffne")),
        ("a.xml", ("%d files", "%d Dateien")),
    ],
)
def test_a_file_and_its_translation_are_a_corpus(save, read, name, pair):
    source = save(name, FILES[name][0])
    assert pair in read([source, translated(source)])


@pytest.mark.parametrize(
    ("source", "target"),
    [
        ("en.json", "de.json"),
        ("app_en.arb", "app_de.arb"),
        ("app.json", "app.de.json"),
        ("l/en/a/b.json", "l/de-DE/a/b.json"),
        ("values/a.json", "values-de-rDE/a.json"),
        ("Base.lproj/a.json", "de.lproj/a.json"),
    ],
)
def test_either_twin_finds_the_other_by_its_name(tmp_path, read, source, target):
    files = {source: "Open", target: "Öffne", target.replace("de", "fr").replace("DE", "FR"): "Ouvre"}
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(json.dumps({"a": text}), "utf-8")
    for given_names in ([source], [target], [target, source]):
        assert read([tmp_path / name for name in given_names]) == [("Open", "Öffne")]


def test_markdowns_emphasis_reaches_the_model_as_tags(save):
    def spaced(texts):
        assert texts == ["a <b>big</b> <i>red</i> `*door*` of 2 * 3 * snake_case_name"]
        return [Translation(texts[0], [Candidate("ein<b> groß</b> <i></i>`*door*`", -1.0)])]

    source = save("a.md", "a **big** _red_ `*door*` of 2 * 3 * snake_case_name\n")
    assert translated(source, spaced).read_text("utf-8") == "ein **groß** `*door*`\n"


def test_markdown_of_another_structure_is_not_paired(save, read):
    with pytest.raises(UserError, match=r"differ in their structure, from line 3"):
        read([save("a.md", "# A\n\nOne.\n\nTwo.\n"), save("b.md", "# B\n\n- Eins.\n\nZwei.\n")])


@given(st.text("a '\"\\\n\t=:#@?&<é😀", min_size=1, max_size=8).map("x{}x".format))
def test_another_reader_gets_back_any_translation(tmp_path_factory, text):
    readers = {
        "a.json": ('{\n"k": "a"}', lambda content: json.loads(content)["k"]),
        "a.properties": ("k=é", lambda content: properties.javautf8file.parsestring(content).units[0].source),
        "a.xml": (
            '<resources><string name="k">a</string></resources>',
            lambda content: aresource.AndroidResourceFile.parsestring(content).units[0].target,
        ),
    }
    for name, (content, read) in readers.items():
        path = tmp_path_factory.getbasetemp() / name
        path.write_text(content, "utf-8")
        output = translated(path, lambda texts: [Translation(texts[0], [Candidate(text, 0.0)])])
        assert read(output.read_bytes()) == text


def test_a_legacy_encoding_is_latin_1_for_java_and_otherwise_must_be_named(save):
    assert translated(save("a.properties", "a=é door", "latin-1")).read_bytes() == rb"a=\u00E9 T\u00FCr"
    subtitles = save("a.srt", "1\n00:00:01,000 --> 00:00:02,000\n“door”\n", "cp1252")
    with pytest.raises(UserError, match=r"line 3.*--encoding"):
        translated(subtitles)
    assert translated(subtitles, encoding="cp1252").read_text("cp1252").endswith("“Tür”\n")


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.json", '{\n"a": "b",}', "not valid JSON"),
        ("a.strings", '"a" = "b";\n"c" = "d"\n', "line 2"),
        ("a.xml", "<manifest/>", "<resources>"),
        ("a.ts", "let a = 1;", "XML"),
        ("a.srt", "Hello", "no cues"),
    ],
)
def test_a_broken_file_is_refused_with_its_cause(save, name, content, cause):
    with pytest.raises(UserError, match=cause):
        translated(save(name, content))


def test_the_source_file_is_never_replaced(save):
    path = save("a.json", FILES["a.json"][0])
    with pytest.raises(UserError, match="would be lost"):
        fill_document(path, path, by_word, overwrite=True)


@pytest.mark.parametrize(("refill_fuzzy", "unfinished"), [(False, "Alt"), (True, "die Datei")])
def test_a_qt_file_is_filled_and_is_a_corpus(save, read, refill_fuzzy, unfinished):
    output = translated(save("a.ts", TS), refill_fuzzy=refill_fuzzy)
    units = ts2.tsfile.parsestring(output.read_bytes()).units
    assert [str(each.target) for each in units] == ["Öffne %1", "%n Dateien", "Tor", unfinished, ""]
    assert len(units[1].target.strings) == 2
    assert [each.isfuzzy() for each in units] == [True, True, False, True, False]
    assert read(output) == [("door", "Tor")]
