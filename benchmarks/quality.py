"""BLEU of one candidate with default settings, in each store's domain and on news."""

import common

from hf_knn_diverse.datastore.index import faiss_index
from hf_knn_diverse.metrics import bleu

SYSTEMS = {
    "fixed": {"beams": 1, "split_sentences": False},
    "alone": {"weight": 0},
    "default": {},
}


def score(translator, pairs, **options):
    sources, references = zip(*pairs, strict=True)
    return bleu([each.texts for each in translator(sources, **options)], references, "de")


def main():
    parser = common.parser(__doc__)
    parser.add_argument("--corpora", nargs="+", default=common.DOMAINS)
    parser.add_argument("--systems", nargs="+", choices=SYSTEMS, default=list(SYSTEMS))
    parser.add_argument("--sentences", type=int, default=500, help="spread over the test set")
    parser.add_argument("--exact", action="store_true", help="search as a GPU does, without the FAISS index")
    parser.add_argument("--model")
    parser.add_argument("--news", type=int, default=500, help="lines")
    parser.set_defaults(model=common.MODEL)
    arguments = parser.parse_args()
    if arguments.exact:
        faiss_index.has_faiss = lambda: False
    news = common.pairs(arguments, "newstest2014", "test")[: arguments.news]
    common.print_header("Store", "Test sentences in it", "System", "Its test set", "News")
    for corpus in arguments.corpora:
        translator = common.translator(arguments, corpus)
        test = common.evenly(common.pairs(arguments, corpus, "test"), arguments.sentences)
        stored = sum(bool(translator.store.targets_of(source)) for source, _ in test)
        for system in arguments.systems:
            options = SYSTEMS[system] | (common.fixed_rule(arguments, corpus) if system == "fixed" else {})
            scores = (f"{score(translator, pairs, **options):.2f}" for pairs in (test, news) if pairs)
            common.print_row(corpus, f"{stored} of {len(test)}", f"{system} {options}", *scores)


if __name__ == "__main__":
    main()
