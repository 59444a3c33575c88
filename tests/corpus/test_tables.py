import csv
import io
import random
import zipfile

import openpyxl
import pytest

from hf_knn_diverse import UserError

PAIRS = [("NA", "007"), ("one, two", "eins; zwei")]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", 'en,de\nNA,007\n"one, two",eins; zwei\n'),
        (
            "a.CSV",
            '\ufeffsep=;\r\nMy memory;\r\n;\r\n DE_de ;EN\r\n007;NA\r\n\r\n"eins; zwei";one, two;;\r\n',
        ),
        ("a.csv", 'id, English, German (Germany)\n1, NA, 007\n2, "one, two", eins; zwei'),
        ("a.csv", 'Source text,Target text\nNA,007\nSource text,Target text\n"one, two",eins; zwei'),
        ("a.tsv", "NA\t007\none, two\teins; zwei\n"),
        ("a.de-en.txt", 'en\tde\nNA\t007\n"one, two"\teins; zwei\n'),
    ],
)
def test_a_table_as_people_save_it_reads_like_a_clean_one(read, save, name, content):
    assert read(save(name, content)) == PAIRS


@pytest.mark.parametrize(("name", "delimiter"), [("a.csv", ","), ("a.csv", ";"), ("a.tsv", "\t")])
@pytest.mark.parametrize("later", [('"Yes" he said', '12" Rohr'), ("pipe", 'Rohr 12"')])
def test_a_stray_quote_stays_text(read, save, name, delimiter, later):
    pairs = [('"Open', "Offen"), ("next", "weiter"), later, ("last", '"Ende')]
    assert read(save(name, "\n".join(map(delimiter.join, [("en", "de"), *pairs])))) == pairs


@pytest.mark.parametrize(
    "pairs", [[('"Hello"', '"Hallo"'), ("a", "b")], [('"Open', "Offen"), ("a", "b"), ('12"', "12 Zoll")]]
)
def test_quotes_in_a_bare_tsv_are_text(read, save, pairs):
    assert read(save("a.tsv", "\n".join(map("\t".join, pairs)))) == pairs


@pytest.mark.parametrize("delimiter", ",;\t")
@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
def test_whatever_the_csv_module_writes_is_read_back(read, save, delimiter, quoting):
    rng = random.Random(0)
    alphabets = ['a ,;"\n\u2028\\', 'a ,;"\t']
    texts = ["".join(rng.choices(rng.choice(alphabets), k=rng.randint(1, 8))) for _ in range(600)]
    pairs = list(zip(texts[::2], texts[1::2], strict=True))
    file = io.StringIO()
    csv.writer(file, delimiter=delimiter, quoting=quoting).writerows([("en", "de"), *pairs])
    expected = [(a.strip(), b.strip()) for a, b in pairs if a.strip() and b.strip()]
    assert read(save("a.csv", file.getvalue())) == expected


def test_columns_are_chosen_by_name_or_number(read, save):
    assert read(save("a.csv", "Neu;Alt\nb;a\n"), columns="alt,NEU") == [("a", "b")]
    assert read(save("a.csv", "1;b;a\n2;d, e;c\n"), columns="3,2") == [("a", "b"), ("c", "d, e")]
    assert read(save("a.csv", "Title\nen,de,de\na,b,c\n"), columns="1,3") == [("a", "c")]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "cat,Katze\n", "'cat', 'Katze'.*--columns"),
        ("a.tsv", "en\tfr\ncat\tchat\n", "no columns named en and de"),
        ("a.tsv", "Deutsch\tEnglish\nKatze\tcat\n", "--columns"),
        ("a.tsv", "1\tcat\tKatze\n", "--columns"),
        ("a.csv", "en,de,de\na,b,c\n", "several columns for 'de'"),
        ("a.csv", "en,de\n\none, two,eins\n", "line 3 has 3 cells"),
    ],
)
def test_an_ambiguous_table_is_refused(read, save, name, content, message):
    with pytest.raises(UserError, match=f"{name}.*{message}"):
        read(save(name, content))


def test_every_sheet_with_the_columns_is_read(read, tmp_path, caplog):
    workbook = openpyxl.Workbook()
    workbook.active.append(["Read me first"])
    menus, numbers = workbook.create_sheet("Menus"), workbook.create_sheet("Numbers")
    for row in [["Title"], [], [None, "DE", "en"], [None, "007", "NA"], [None, "#N/A", "lost"]]:
        menus.append(row)
    for row in [["en", "de"], [7, 0.5], ["a_x000D_\nb", 12]]:
        numbers.append(row)
    numbers["A2"].number_format, numbers["B2"].number_format = "000", "0%"
    workbook.save(tmp_path / "a.xlsx")
    assert read(tmp_path / "a.xlsx") == [("NA", "007"), ("007", "50%"), ("a\nb", "12")]
    assert "skipped the sheet 'Sheet'" in caplog.text


def test_a_workbook_that_expands_too_far_is_refused(read, tmp_path):
    with zipfile.ZipFile(tmp_path / "a.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings.xml", b" " * 40_000_000)
    with pytest.raises(UserError, match="expands to more than 200 times"):
        read(tmp_path / "a.xlsx")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize(
    "content", ["a cup\teine Tasse\t\nmilk\tMilch\t\n", "a cup\teine Tasse\t\nmilk\tMilch\n"]
)
def test_bare_pairs_may_end_in_a_tab(read, save, content, encoding):
    assert read(save("a.tsv", content, encoding)) == [("a cup", "eine Tasse"), ("milk", "Milch")]
