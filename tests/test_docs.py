"""Runs the examples in the README and the docs, except blocks marked `<!-- not run -->`.

Training is cut to two steps.
"""

import csv
import re
import shlex
from pathlib import Path

import pytest
from translate.storage import po, tmx

from hf_knn_diverse import sample
from hf_knn_diverse.corpus import iter_pairs

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLE = re.compile(r"(?<!<!-- not run -->\n)^```(sh|python)\n(.*?)^```", re.MULTILINE | re.DOTALL)


def write_the_readers_files():
    pairs = list(iter_pairs(sample.MEMORY, "en", "de"))[:12]
    held_out = list(iter_pairs(sample.HELD_OUT, "en", "de"))[:2]
    memory, catalog = tmx.tmxfile(), po.pofile()
    for source, target in pairs:
        memory.addtranslation(source, "en", target, "de")
    for name in ("memory.tmx", "new.tmx"):
        memory.savefile(name)
    catalog.addsourceunit(pairs[0][0]).target = pairs[0][1]
    catalog.addsourceunit(held_out[0][0])
    for name in ("app.po", "de.po"):
        catalog.savefile(name)
    for name in ("terms.csv", "corrections.csv", "withdrawn.csv", "dev.tsv"):
        with Path(name).open("w", encoding="cp1252" if name == "terms.csv" else "utf-8") as file:
            csv.writer(file, delimiter="\t").writerows([("en", "de"), *held_out])
    for prefix, lines in (("test", held_out), ("train", pairs), ("dev", held_out)):
        for lang, side in (("en", 0), ("de", 1), ("ja", 1)):
            Path(f"{prefix}.{lang}").write_text("".join(pair[side] + "\n" for pair in lines), "utf-8")
    Path("beam.jsonl").write_text('{"candidates": ["Wischen Sie."]}\n' * len(held_out))


@pytest.mark.parametrize(
    "page", [page for page in PAGES if EXAMPLE.search(page.read_text())], ids=lambda page: page.name
)
def test_the_examples_run(page, espresso, command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_the_readers_files()
    text = re.sub(
        r"hf-editor train (.*?)( --max-minutes \d+)?\n",
        r"hf-editor train \1 --max-steps 2 --overwrite\n",
        page.read_text(),
    )
    text = re.sub(r"max_minutes=\d+", "max_steps=2", text).replace(
        '"my-editor", settings', '"another-editor", settings'
    )
    if not any("--output my-store" in code for _, code in EXAMPLE.findall(text)):
        espresso.store.save_pretrained("my-store")
    names = {}
    for language, code in EXAMPLE.findall(text):
        if language == "python":
            exec(code, names)
            continue
        for line in code.replace("\\\n", "").splitlines():
            program, *arguments = shlex.split(line, comments=True)
            result = command(*arguments, program=program)
            assert not result.error, (line, result.err)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)(?!`)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]
