"""Glossaries, confidence, flags and markup."""

import re
import time
from collections import Counter, defaultdict

import common
import numpy as np
import sacrebleu
from scipy.stats import spearmanr

from hf_knn_diverse.metrics import bleu
from hf_knn_diverse.text.glossary import Glossary
from hf_knn_diverse.text.lines import unwrapped
from hf_knn_diverse.text.placeholders import masked
from hf_knn_diverse.text.sentences import part_spans

RARE = 10  # stored targets that hold the word, at most
MARKUP = re.compile(r"``.+?``|(?::[\w:-]+:)?`[^`]+`_*")
LABEL = re.compile(r"(?<=`)[^`]*(?=<[^<>]+>`)")


def words(text):
    return re.findall(r"\b[^\W\d_]+\b", masked(text))


def word_translations(pairs):
    """IBM model 1: the probability of a target word given a source word."""
    table = defaultdict(lambda: 1.0)
    for _ in range(5):
        counts, totals = Counter(), Counter()
        for source, target in pairs:
            for other in target:
                total = sum(table[word, other] for word in ("", *source))
                for word in ("", *source):
                    counts[word, other] += (share := table[word, other] / total)
                    totals[word] += share
        table = {key: count / totals[key[0]] for key, count in counts.items()}
    return table


def rare_terms(train, test):
    """For each test line, up to 3 rare words of its reference, by the source words that they align to."""
    tokenized = [(words(source.lower()), words(target)) for source, target in (*train, *test)]
    there, back = word_translations(tokenized), word_translations([pair[::-1] for pair in tokenized])
    counts = Counter(word for _, target in tokenized[: len(train)] for word in set(target))
    for source, target in tokenized[len(train) :]:
        link = {(one, other): there[one, other] * back[other, one] for one in source for other in target}
        mutual = [
            (one, other)
            for (one, other), strength in link.items()
            if all(strength >= rival for key, rival in link.items() if one == key[0] or other == key[1])
            if counts[other] <= RARE and min(len(one), len(other)) >= 4 and one != other.lower()
            if source.count(one) == target.count(other)
        ]
        yield dict(sorted(mutual, key=lambda pair: counts[pair[1]])[:3])


class PerLine(Glossary):
    """Each line's own terms, so that all lines go in one call."""

    def __init__(self, sources, entries):
        super().__init__([], **common.LANGUAGES)
        self.of_text = {
            text: Glossary(its.items(), **common.LANGUAGES)
            for source, its in zip(sources, entries, strict=True)
            for text in (source, *(unwrapped(source[a:b]) for a, b in part_spans(source, "en")))
        }

    def terms_in(self, source):
        return self.of_text[source].terms_in(source) if source in self.of_text else []


def glossary(arguments):
    common.print_header("Corpus", "Lines", "Terms", "Glossary", "Used", "As written", "BLEU", "Seconds")
    for corpus in ("wagtail-ende", "postgres-ende"):
        translator, test = (
            common.translator(arguments, corpus),
            common.pairs(arguments, corpus, arguments.split),
        )
        found = zip(test, rare_terms(common.pairs(arguments, corpus, "train"), test), strict=True)
        sources, references, entries = zip(*((*pair, its) for pair, its in found if its), strict=True)
        terms = PerLine(sources, entries)
        translator(sources[:20], glossary=terms)
        for name, given in {"Without": None, "With": terms}.items():
            start = time.process_time()
            texts = [each.texts[0] for each in translator(sources, glossary=given)]
            seconds, wanted = time.process_time() - start, list(map(terms.terms_in, sources))
            count, lines = sum(map(len, wanted)), list(zip(wanted, texts, strict=True))
            used = 1 - sum(len(terms.missing(*line)) for line in lines) / count
            as_written = (
                sum(term.target.lower() in text.lower() for its, text in lines for term in its) / count
            )
            shares = f"{used:.1%}", f"{as_written:.1%}"
            common.print_row(corpus, len(sources), count, name, *shares, bleu(texts, references), seconds)


def confidence(arguments):
    """Spearman's correlation with chrF, and the flags of translations that equal their reference."""
    columns = "Confidence", "Score", "Similarity", "Mean confidence", "Mean chrF", "Right but flagged"
    common.print_header("Corpus", *columns)
    for corpus in arguments.corpora:
        pairs = common.evenly(common.pairs(arguments, corpus, arguments.split), 500)
        results = common.translator(arguments, corpus)([source for source, _ in pairs])
        firsts = [(each.candidates[0], target) for each, (_, target) in zip(results, pairs, strict=True)]
        chrf = [sacrebleu.sentence_chrf(first.text, [target]).score / 100 for first, target in firsts]
        confidences, scores = zip(*((first.confidence, first.score) for first, _ in firsts), strict=True)
        similarities = [each.match.similarity if each.match else 0 for each in results]
        ranks = (spearmanr(each, chrf).statistic for each in (confidences, scores, similarities))
        right = [bool(first.flags) for first, target in firsts if first.text == target]
        figures = (f"{each:.2f}" for each in (*ranks, np.mean(confidences), np.mean(chrf)))
        common.print_row(corpus, *figures, f"{sum(right)} of {len(right)}")


def markup(arguments):
    """reST's code spans, links and roles, found by a pattern of the benchmark's own. Labels may change."""
    corpus = "django-docs-enfr"
    sources, references = zip(*common.pairs(arguments, corpus, arguments.split), strict=True)
    texts = [each.texts[0] for each in common.translator(arguments, corpus)(sources)]
    spans = [
        [sorted(LABEL.sub("", x) for x in MARKUP.findall(text)) for text in each] for each in (sources, texts)
    ]
    intact = [one == other for one, other in zip(*spans, strict=True) if one]
    common.print_header("Paragraphs with markup", "Intact", "BLEU of all")
    common.print_row(len(intact), sum(intact), bleu(texts, references))


if __name__ == "__main__":
    parts = {part.__name__: part for part in (glossary, confidence, markup)}
    parser = common.parser(__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--corpora", nargs="+", default=["postgres-ende", "wagtail-ende", "multi30k"])
    parser.add_argument("--split", default="test")
    given = parser.parse_args()
    for part in given.parts:
        parts[part](given)
