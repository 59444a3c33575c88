import shutil
import subprocess

import pytest

from hf_knn_diverse import UserError

RUSSIAN = (
    "nplurals=3; plural=n%10==1 && n%100!=11 ? 0 : n%10>=2 && n%10<=4 && (n%100<10 || n%100>=20) ? 1 : 2;"
)
BODY = r"""
msgctxt "menu"
msgid "Open"
msgstr "Öffnen"

#, c-format
msgid "%d file"
msgid_plural "%d files"
msgstr[0] "%d Datei"
msgstr[1] "%d "
"Dateien"

#, fuzzy
msgid "Guess"
msgstr "Geraten"

msgid "New"
msgstr ""

#, c-format
msgid "%<PRIu64> rows\n"
msgstr "%<PRIu64> Zeilen\n"

#~ msgid "Old"
#~ msgstr "Alt"
"""
PAIRS = [("Open", "Öffnen"), ("%d file", "%d Datei"), ("%d files", "%d Dateien")]


def po(body, language="de", rule="nplurals=2; plural=n != 1;", charset="UTF-8"):
    fields = [
        f"Language: {language}",
        f"Content-Type: text/plain; charset={charset}",
        f"Plural-Forms: {rule}",
    ]
    return 'msgid ""\nmsgstr ""\n' + "".join(f'"{field}\\n"\n' for field in fields) + body


@pytest.mark.parametrize(
    "content",
    [
        po(BODY).encode(),
        ("\ufeff" + po(BODY).replace("\n", "\r\n", 9)).encode(),
        po(BODY, "de_DE", charset="ISO-8859-1").encode("latin-1"),
        po(BODY).encode("utf-16"),
    ],
    ids=["clean", "BOM and mixed endings", "Latin-1", "UTF-16"],
)
def test_po_gives_its_finished_entries(read, save, caplog, content):
    assert read(save("a.po", content)) == [*PAIRS, ("%<PRIu64> rows", "%<PRIu64> Zeilen")]
    assert "1 fuzzy or awaiting review, 1 untranslated" in caplog.text


@pytest.mark.skipif(not shutil.which("msgfmt"), reason="needs gettext")
def test_mo_from_msgfmt_matches_its_po(read, save, tmp_path, caplog):
    subprocess.run(["msgfmt", save("a.po", po(BODY)), "-o", tmp_path / "a.mo"], check=True)
    assert sorted(read(tmp_path / "a.mo")) == sorted(PAIRS)
    assert "1 system-dependent" in caplog.text


@pytest.mark.parametrize(
    ("rule", "singular", "sources"),
    [
        ("nplurals=1; plural=0;", "%d cat", ["%d cats"]),
        ("nplurals=2; plural=n > 1;", "a cat", ["a cat", "%d cats"]),
        (RUSSIAN, "%d cat", ["%d cat", "%d cats", "%d cats"]),
        (RUSSIAN, "a cat", ["%d cats", "%d cats", "%d cats"]),
        ("nplurals=3; plural=n==0 ? 0 : n==1 ? 1 : 2;", "a cat", ["%d cats", "a cat", "%d cats"]),
    ],
)
def test_plural_forms_pair_by_the_files_rule(read, save, rule, singular, sources):
    forms = "".join(f'msgstr[{n}] "form {n}"\n' for n in range(len(sources)))
    path = save("a.po", po(f'\nmsgid "{singular}"\nmsgid_plural "%d cats"\n{forms}', rule=rule))
    assert read(path) == [(source, f"form {n}") for n, source in enumerate(sources)]


def test_the_header_decides_the_direction(read, save):
    path = save("a.po", po(BODY))
    assert read(path, "de", "en")[0] == ("Öffnen", "Open")
    for languages in [("en", "fr"), ("de", "fr")]:
        with pytest.raises(UserError, match="languages are: de, en"):
            read(path, *languages)


def test_a_wrong_charset_is_named(read, save):
    with pytest.raises(UserError, match=r"a\.po is not in the charset"):
        read(save("a.po", po(BODY), "latin-1"))
