"""Whether a store costs meaning: near matches, unrelated text and paragraphs."""

import functools
import json
import re

import common
import sacrebleu
from rapidfuzz import fuzz, process

from hf_knn_diverse import KNNLogitsProcessor
from hf_knn_diverse.metrics import bleu

ALONE = {"weight": 0}
UNPROTECTED = {"keep_meaning": False, "split_sentences": False}
LOSS = 20  # chrF
CHRF = sacrebleu.CHRF()


def firsts(translator, sources, **options):
    return [each.texts[0] for each in translator(sources, **options)]


def is_wrong(case, text):
    """A case has a pattern that its translation must hold, or one that it must not."""
    wanted, unwanted = case["must_match"], case["must_not_match"]
    holds = functools.partial(re.search, string=text, flags=re.IGNORECASE)
    return bool((wanted and not holds(wanted)) or (unwanted and holds(unwanted)))


def edited(arguments):
    """Stored sources with a number, a negation or a word changed."""
    common.print_header("Store", "Cases", "System", "Wrong", "New wrong numbers", "Wrong alternatives")
    for corpus in arguments.corpora:
        cases = list(map(json.loads, (arguments.data / corpus / "edited.jsonl").read_text().splitlines()))
        translator, sources = common.translator(arguments, corpus), [case["source"] for case in cases]
        alone = firsts(translator, sources, **ALONE)
        fair = [case for case, text in zip(cases, alone, strict=True) if not is_wrong(case, text)]
        systems = {
            "Model alone": ALONE,
            "The paper's rule": common.fixed_rule(arguments, corpus) | UNPROTECTED,
            "Calibrated, unprotected": UNPROTECTED,
            "Default": {},
        }
        rows = {name: firsts(translator, sources, **options) for name, options in systems.items()}
        rows["Default, one beam"] = firsts(translator, sources, beams=1)
        rows["The processor in generate"] = generated(translator, sources)
        for name, texts in rows.items():
            wrong = [case for case, text in zip(cases, texts, strict=True) if is_wrong(case, text)]
            numbers = sum(case["kind"] == "number" and case in fair for case in wrong)
            share = wrong_alternatives(translator, fair, systems[name]) if name in systems else ""
            common.print_row(corpus, len(cases), name, len(wrong), numbers, share)


def wrong_alternatives(translator, cases, options):
    lists = translator([case["source"] for case in cases], n=5, **options)
    wrong = [is_wrong(case, text) for case, each in zip(cases, lists, strict=True) for text in each.texts[1:]]
    return f"{sum(wrong)} of {len(wrong)} ({sum(wrong) / len(wrong):.1%})"


def generated(translator, sources):
    model, tokenizer, texts = translator.model, translator.tokenizer, []
    with KNNLogitsProcessor(model, translator.store) as knn:
        for start in range(0, len(sources), 32):
            prompts = list(map(translator.task.prompt, sources[start : start + 32]))
            batch = tokenizer(prompts, return_tensors="pt", padding=True).to(model.device)
            ids = model.generate(**batch, logits_processor=[knn], max_new_tokens=128)
            texts += tokenizer.batch_decode(ids, skip_special_tokens=True)
    return texts


def losses(arguments):
    """Strings that the store makes much worse: in its own domain, and in others."""
    common.print_header("Store", "Text", "Strings", f"Lose over {LOSS} chrF", "chrF, against the model alone")
    texts = {"wagtail-ende": 335, "multi30k": 400, "newstest2014": 200}
    runs = [("wagtail-ende", None, "wagtail-ende")]
    runs += [("postgres-ende", size, text) for size in (1, 20, 2000) for text in texts]
    runs += [("postgres-ende", size, "postgres-ende") for size in (1, 20, 100)]
    alone = {}
    for corpus, size, text in runs:
        translator = common.translator(arguments, corpus, size=size)
        pairs = common.evenly(common.pairs(arguments, text, "test"), texts.get(text, 300))
        sources, references = map(list, zip(*pairs, strict=True))
        alone[text] = alone.get(text) or firsts(translator, sources, **ALONE)
        both = alone[text], firsts(translator, sources)
        lost = sum(
            CHRF.sentence_score(before, [reference]).score - CHRF.sentence_score(after, [reference]).score
            > LOSS
            for before, after, reference in zip(*both, references, strict=True)
        )
        before, after = (CHRF.corpus_score(each, [references]).score for each in both)
        name = f"{corpus}, {translator.store.pair_count:,} pairs"
        common.print_row(
            name, text, len(sources), f"{lost} ({lost / len(sources):.1%})", f"{after - before:+.1f}"
        )


def paragraphs(arguments):
    """The first 600 lines of news, four to a segment."""

    def joined(lines):
        return [" ".join(lines[start : start + 4]) for start in range(0, len(lines), 4)]

    sources, references = zip(*common.pairs(arguments, "newstest2014", "test")[:600], strict=True)
    translate = functools.partial(firsts, common.translator(arguments, "postgres-ende"))
    systems = {
        "Line by line": joined(translate(sources)),
        "Joined": translate(joined(sources)),
        "Joined, not split": translate(joined(sources), **UNPROTECTED),
    }
    common.print_header("News", "BLEU")
    for name, texts in systems.items():
        common.print_row(name, bleu(texts, joined(references)))


def matches(arguments):
    """Revised paragraphs whose closest stored source is at least 80% similar."""
    translator = common.translator(arguments, "django-docs-enfr")
    memory = dict(translator.store.pairs())
    rows = [
        (source, reference, memory[match[0]])
        for source, reference in common.pairs(arguments, "django-docs-enfr", "test")
        if (match := process.extractOne(source, list(memory), scorer=fuzz.ratio, score_cutoff=80))
    ]
    sources, references, copies = zip(*rows, strict=True)
    common.print_header(f"{len(rows)} paragraphs", "BLEU")
    common.print_row("Copying the match", bleu(copies, references))
    common.print_row("Default", bleu(firsts(translator, sources), references))


def main():
    suites = {suite.__name__: suite for suite in (edited, losses, paragraphs, matches)}
    parser = common.parser(__doc__)
    parser.add_argument("--suites", nargs="+", choices=suites, default=list(suites))
    parser.add_argument("--corpora", nargs="+", default=["postgres-ende", "wagtail-ende", "multi30k"])
    parser.add_argument("--model", default=common.MODEL)
    arguments = parser.parse_args()
    for name in arguments.suites:
        print(f"\n{suites[name].__doc__}\n")
        suites[name](arguments)


if __name__ == "__main__":
    main()
