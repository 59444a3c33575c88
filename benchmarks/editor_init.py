"""EDITOR from t5-small and from scratch: quality, repaired matches, candidates and placeholders.

The cache keeps each model, so the same command resumes. Set OMP_NUM_THREADS=1 to train on one core.
"""

import json
from dataclasses import replace
from statistics import fmean

import common
import sacrebleu
from meaning import is_wrong
from rapidfuzz import fuzz, process

from hf_editor.documents import EditedSentences, translations_of
from hf_editor.memory import TranslationMemory
from hf_editor.segments import Segment
from hf_editor.training import TrainingSettings, train
from hf_editor.translator import EditorTranslator
from hf_knn_diverse.metrics import bleu
from hf_knn_diverse.text.placeholders import PLACEHOLDER, placeholders_match

POSTGRES = "postgres-ende"
CORPORA = ("wagtail-ende", POSTGRES)
OPTIONS = {
    "scratch": {},
    "init": {"init": common.MODEL},
    "no-variations": {"init": common.MODEL, "variations": 0},
    "half": {"init": common.MODEL, "draft": "memory"},  # on every second pair
}


def trained(arguments, corpus, kind):
    folder = arguments.cache / "editors" / f"{corpus}-{kind}"
    record = folder / "training.json"
    if not (record.exists() and json.loads(record.read_bytes())["finished"]):
        options = OPTIONS[kind] | common.LANGUAGES | {"max_minutes": arguments.minutes}
        pairs, dev = (common.pairs(arguments, corpus, split) for split in ("train", "dev"))
        train(pairs[:: 1 + (kind == "half")], dev, folder, TrainingSettings.from_preset("small", **options))
    return EditorTranslator.from_pretrained(str(folder))


def sides(arguments, corpus):
    return map(list, zip(*common.pairs(arguments, corpus, arguments.split), strict=True))


def texts_of(results):
    return [each.text for each in results]


def scores(texts, references):
    return bleu(texts, references), sacrebleu.corpus_chrf(texts, [references]).score


def edited_cases(arguments, corpus):
    return list(map(json.loads, (arguments.data / corpus / "edited.jsonl").read_text().splitlines()))


def quality(arguments):
    common.print_header("Corpus", "Model", "BLEU", "chrF", "Rounds", "Wrong on edited sources")
    for corpus in CORPORA:
        (sources, references), cases = sides(arguments, corpus), edited_cases(arguments, corpus)
        for kind in ("scratch", "init", *["no-variations"] * (corpus == POSTGRES)):
            editor = trained(arguments, corpus, kind)
            results, texts = editor(sources), texts_of(editor([case["source"] for case in cases]))
            rounds = f"{fmean(len(each.rounds) for each in results):.2f}"
            wrong = f"{sum(map(is_wrong, cases, texts, strict=True))} of {len(cases)}"
            common.print_row(corpus, kind, *scores(texts_of(results), references), rounds, wrong)


def memory(arguments):
    """The memory is the half of the corpus that the model never saw."""
    editor, (sources, references) = trained(arguments, POSTGRES, "half"), sides(arguments, POSTGRES)
    unseen = common.pairs(arguments, POSTGRES, "train")[1::2]
    nearest = TranslationMemory(editor.tokenizer, unseen, min_similarity=0).search(sources)
    with_memory = replace(editor, draft="memory", memory=TranslationMemory(editor.tokenizer, unseen))
    common.print_header("Start", "BLEU", "chrF")
    common.print_row("The match, copied", *scores([x.target if x else "" for x in nearest], references))
    common.print_row("The gloss", *scores(texts_of(editor(sources)), references))
    common.print_row("The match, repaired", *scores(texts_of(with_memory(sources)), references))


def edited(arguments):
    """Each edited source has its original pair as its match. Training may have varied a seen one alike."""
    editor, pairs = trained(arguments, POSTGRES, "half"), common.pairs(arguments, POSTGRES, "train")
    cases = edited_cases(arguments, POSTGRES)
    rows = [process.extractOne(case["source"], [x for x, _ in pairs], scorer=fuzz.ratio)[2] for case in cases]
    segments = [
        Segment(case["source"], match=pairs[row][1], match_source=pairs[row][0])
        for case, row in zip(cases, rows, strict=True)
    ]
    wrong = list(map(is_wrong, cases, texts_of(editor(segments)), strict=True))
    groups = {
        "All": wrong,
        "Originals not trained on": [x for x, row in zip(wrong, rows, strict=True) if row % 2],
    }
    for case, is_it in zip(cases, wrong, strict=True):
        groups.setdefault(case["kind"], []).append(is_it)
    common.print_header("Edits", "Wrong")
    for name, its in groups.items():
        common.print_row(name, f"{sum(its)} of {len(its)} ({fmean(its):.1%})")


def candidates(arguments):
    common.print_header("Corpus", "Single", "Best of 5 by a store", "Different candidates")
    for corpus in CORPORA:
        editor, (sources, references) = trained(arguments, corpus, "init"), sides(arguments, corpus)
        results = replace(editor, n=5, rescore=common.translator(arguments, corpus, "int8").score)(sources)
        bleus = (bleu(texts_of(each), references) for each in (editor(sources), results))
        common.print_row(corpus, *bleus, f"{fmean(1 + len(each.alternatives) for each in results):.2f}")


def placeholders(arguments):
    sources = list(filter(PLACEHOLDER.search, next(sides(arguments, POSTGRES))))
    common.print_header("Model", "Sources with placeholders", "Intact from the model", "From the command")
    for kind in ("scratch", "init"):
        editor = trained(arguments, POSTGRES, kind)
        outputs = (
            texts_of(editor(sources)),
            [x.texts[0] for x in translations_of(EditedSentences(editor), sources)],
        )
        common.print_row(
            kind,
            len(sources),
            *(sum(map(placeholders_match, sources, each, strict=True)) for each in outputs),
        )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (quality, memory, edited, candidates, placeholders)}
    parser = common.parser(__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--minutes", type=float, default=20, help="of training, for each model")
    parser.add_argument("--split", default="test")
    given = parser.parse_args()
    for name in given.parts:
        parts[name](given)
