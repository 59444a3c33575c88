import json

import pytest
from translate.storage import po


def catalog(lang, *sources):
    header = f'msgid ""\nmsgstr ""\n"Content-Type: text/plain; charset=UTF-8\\n"\n"Language: {lang}\\n"\n'
    return header + "".join(f'\nmsgid "{source}"\nmsgstr ""\n' for source in sources)


FILES = {
    "app/locale/de/LC_MESSAGES/django.po": catalog("de", "The house is small."),
    "shop/locale/de/LC_MESSAGES/django.po": catalog("", "The house is small.", "&Water"),
    "app/locale/en/LC_MESSAGES/django.po": catalog("", "The house is small."),
    "app/locale/fr/LC_MESSAGES/django.po": catalog("fr", "The house is small."),
    "app/django.pot": catalog("", "The house is small."),
    "web/en.json": '{\n"a": "The house is small."}',
    "web/fr.json": '{\n"a": "La maison est petite."}',
    "web/how_to.md": "The house is small.\n",
    "web/notes.txt": "The house is small.\n\n",
    "web/package.json": '{\n"name": "house"}',
    "web/main.ts": "let house = 1;",
    ".git/a.txt": "house",
}
CATALOGS = [name for name in FILES if "/de/" in name]


@pytest.fixture
def project(tmp_path):
    for name, text in FILES.items():
        (tmp_path / "in" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "in" / name).write_text(text)
    return tmp_path / "in"


@pytest.fixture
def translate(espresso, command):
    return lambda *arguments: command("translate", "--store", espresso.store.path, *arguments)


def texts_in(folder):
    return {
        path.relative_to(folder).as_posix(): path.read_text() for path in folder.rglob("*") if path.is_file()
    }


def test_a_folder_gives_the_files_of_this_language_pair(project, translate, tmp_path):
    done = translate("-i", project, "-o", tmp_path / "out", "--report", tmp_path / "report.json")
    assert not done.error
    written = texts_in(tmp_path / "out")
    assert written.keys() == {*CATALOGS, "web/en.json", "web/how_to.md", "web/notes.txt"}
    assert all("Das Haus ist klein." in text for text in written.values())
    assert po.pofile.parsestring(written[CATALOGS[1]]).units[2].target == "&Wasser"
    assert texts_in(project) == FILES
    assert len(json.loads((tmp_path / "report.json").read_text())["segments"]) == 6
    assert "already exists" in translate("-i", project, "-o", tmp_path / "out").error


def test_in_place_only_catalogues_change(project, translate):
    assert "already exists" in translate("-i", project, "-o", project).error
    assert not translate("-i", project, "-o", project, "--overwrite").error
    assert {name for name, text in texts_in(project).items() if text != FILES.get(name)} == set(CATALOGS)


def test_a_broken_file_costs_only_itself(project, translate):
    (project / CATALOGS[0]).write_text('msgid "a\n')
    done = translate("-i", project, "-o", project / "out", "--include", "*.po")
    assert CATALOGS[0] in done.error
    assert texts_in(project / "out").keys() == {CATALOGS[1]}


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("-i .", "--output"),
        ("-i . -o out --include *.xlf", "no file to translate"),
        ("-i web/notes.txt --refill-fuzzy", "--refill-fuzzy"),
        ("-i web/notes.txt --include *.txt", "--include"),
        ("-i web/notes.txt --report web/notes.txt --overwrite", "of its own"),
    ],
)
def test_options_that_make_no_sense_are_refused(project, translate, monkeypatch, arguments, cause):
    monkeypatch.chdir(project)
    assert cause in translate(*arguments.split()).error
    assert texts_in(project) == FILES
