import json
import subprocess
from shutil import which

import numpy as np
import pytest
import sacrebleu
from lxml import etree
from rapidfuzz import process
from rapidfuzz.distance import Levenshtein
from translate.storage import po

from hf_knn_diverse import Candidate, Match, Translation, explain
from hf_knn_diverse.corpus import fill_document
from hf_knn_diverse.datastore.building.confidence import _Hiding
from tests.datastore.helpers import stored_keys

HEADER = 'msgid ""\nmsgstr "Content-Type: text/plain; charset=UTF-8\\nLanguage: de\\n"\n\n'
NEAR = Match('Open the "old" file', "Alte Datei", 0.86)


def reviewing(texts):
    made = {
        "Exact": Translation("Exact", [Candidate("Genau", 0, stored=True, confidence=1.0)]),
        "Near": Translation("Near", [Candidate("Nah", -1, flags=("number",), confidence=0.74)], match=NEAR),
        "New": Translation("New", [Candidate("Neu", -1, confidence=0.4), Candidate("Frisch", -2)]),
    }
    return [made[text] for text in texts]


def filled(save, name, content, **options):
    path = save(name, content)
    fill_document(path, path, reviewing, overwrite=True, **options)
    return path


def test_a_near_match_is_the_closest_of_all_stored_sources(espresso):
    stored = [source for source, _ in espresso.store.pairs()]
    edited = [source.replace(" the ", " your ", 1) for source in stored[::15] if " the " in source]
    for result in espresso.translator(edited, beams=1):
        _, similarity, _ = process.extractOne(result.source, stored, scorer=Levenshtein.normalized_similarity)
        assert result.match.similarity == pytest.approx(similarity, abs=1e-3)
        assert result.match.target in espresso.store.targets_of(result.match.source)


def test_confidence_is_calibrated_and_falls_outside_the_domain(espresso):
    assert espresso.store.confidence_coefficients
    results = espresso.translator(espresso.sources)
    chrf = sacrebleu.corpus_chrf([each.texts[0] for each in results], [espresso.references]).score / 100
    assert np.mean([each.candidates[0].confidence for each in results]) == pytest.approx(chrf, abs=0.1)
    stored, far = espresso.translator([espresso.store.pairs()[0][0], "Quarks jiggle inside hadrons."])
    assert (stored.kind, stored.candidates[0].confidence, stored.match.similarity) == ("exact", 1, 1)
    assert far.kind == "new"
    assert far.candidates[0].confidence < chrf - 0.2


def test_calibration_cannot_find_the_pairs_that_it_scores(espresso):
    hiding = _Hiding(espresso.store._contents, [0, 1])
    assert not {0, 1} & set(
        hiding.pair_of(hiding.search(stored_keys(espresso.store)[:5], 8).ids).flatten().tolist()
    )
    (pair,) = hiding.pairs([0])
    assert pair not in hiding.pairs_like([pair[0]])[0]


def test_a_po_file_tells_exact_near_and_new_apart(save):
    entries = "".join(f'# mine\n#: a.c:1\nmsgid "{text}"\nmsgstr ""\n\n' for text in ("Exact", "Near", "New"))
    path = filled(save, "de.po", HEADER + entries)
    _, exact, near, new = po.pofile.parsefile(str(path)).units
    assert [each.getnotes("developer") for each in (exact, near, new)] == [
        "knn-diverse: exact match",
        "knn-diverse: near match (86%), confidence 0.74, flags: number",
        "knn-diverse: new, confidence 0.40",
    ]
    assert near.prev_source == NEAR.source
    assert all(each.isfuzzy() and "mine" in each.getnotes("translator") for each in (exact, near, new))
    if which("msgfmt"):
        subprocess.run(["msgfmt", "--check-format", "-o", path.with_suffix(".mo"), path], check=True)


def test_refill_fuzzy_redoes_only_fuzzy_entries_and_keeps_their_text(save):
    reviewed = 'msgid "Exact"\nmsgstr "Geprüft"\n\n'
    content = HEADER + reviewed + '#, fuzzy\n#| msgid "Old"\nmsgid "New"\nmsgstr "Alt"\n'
    assert filled(save, "de.po", content).read_text() == content
    once = filled(save, "de.po", content, refill_fuzzy=True).read_text()
    unit = po.pofile.parsestring(once).units[-1]
    assert (unit.target, unit.isfuzzy(), unit.prev_source) == ("Neu", True, "")
    assert unit.getnotes("translator") == "Alternative: Frisch\nWas: Alt"
    assert reviewed in once
    assert filled(save, "de.po", once, refill_fuzzy=True).read_text() == once


def test_an_xliff_file_has_qualifiers_notes_and_the_match(save):
    units = "".join(
        f'<trans-unit id="{x}"><source>{x}</source></trans-unit>' for x in ("Exact", "Near", "New")
    )
    fuzzy = '<target state="needs-review-translation" state-qualifier="fuzzy-match">Alt</target>'
    units += f'<trans-unit id="f"><source>New</source>{fuzzy}</trans-unit>'
    units += '<trans-unit id="r"><source>New</source>'
    units += '<target state="needs-review-translation">Mein</target></trans-unit>'
    content = f'<xliff version="1.2"><file source-language="en"><body>{units}</body></file></xliff>'
    root = etree.parse(filled(save, "a.xlf", content, refill_fuzzy=True))
    assert root.xpath("//trans-unit/target/text()") == ["Genau", "Nah", "Neu", "Neu", "Mein"]
    assert root.xpath("//@state-qualifier")[:3] == ["exact-match", "fuzzy-match", "mt-suggestion"]
    assert root.xpath("//alt-trans[@match-quality=86]/*/text()") == list(NEAR[:2])
    assert root.xpath("//alt-trans[@alttranstype]/target/text()") == ["Alt"]
    assert "confidence 0.74" in root.xpath("//trans-unit[@id='Near']/note/text()")[0]


def test_xliff_2_has_notes(save):
    unit = '<unit id="1"><segment><source>Near</source></segment></unit>'
    root = etree.parse(
        filled(save, "a.xlf", f'<xliff version="2.0" srcLang="en"><file>{unit}</file></xliff>')
    )
    assert root.xpath("//note/@category") == ["review", "match"]


def test_the_report_json_lines_and_the_page_agree(espresso, command, save, tmp_path):
    source = next(source for source, _ in espresso.store.pairs() if " the " in source and len(source) > 40)
    lines = [source, source.replace(" the ", " your ", 1), "", "Quarks jiggle inside hadrons."]
    files = ["-i", save("in.txt", "\n".join(lines)), "--report", tmp_path / "report.json"]
    done = command("translate", "--store", espresso.store.path, *files, "--format", "jsonl")
    report, near = json.loads((tmp_path / "report.json").read_text()), json.loads(done.out.splitlines()[1])
    assert [(each["place"], each["kind"]) for each in report["segments"]] == [
        ("line 1", "exact"),
        ("line 2", "near"),
        ("line 4", "new"),
    ]
    assert report["summary"].items() >= {"exact": 1, "near": 1, "new": 1, "failed": 0}.items()
    assert report["segments"][1].items() >= near.items()
    assert near["match"]["source"] == source
    page = explain(espresso.translator, lines[1], n=1).to_html()
    assert "<ins> your</ins>" in page
    assert "<del> the</del>" in page
    assert f"confidence {near['candidates'][0]['confidence']:.2f}" in page
