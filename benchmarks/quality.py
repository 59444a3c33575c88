"""BLEU of one candidate with default settings, in each store's domain and on news."""

import common

from hf_knn_diverse.metrics import bleu

NEWS_LINES = 500


def score(translator, pairs, **options):
    sources, references = zip(*pairs, strict=True)
    return bleu([each.texts for each in translator(sources, **options)], references, "de")


def main():
    parser = common.parser(__doc__)
    parser.add_argument("--corpora", nargs="+", default=common.DOMAINS)
    arguments = parser.parse_args()
    news = common.pairs(arguments, "newstest2014", "test")[:NEWS_LINES]
    news_alone = None
    common.print_header(
        "Store", "In the store", "No store", "Fixed rule", "Default", "News: no store", "Fixed", "Default"
    )
    rules = {}
    for corpus in arguments.corpora:
        translator, test = common.translator(arguments, corpus), common.pairs(arguments, corpus, "test")
        rule = rules[corpus] = common.fixed_rule(arguments, corpus)
        stored = sum(bool(translator.store.targets_of(source)) for source, _ in test)
        news_alone = news_alone or score(translator, news, weight=0)
        common.print_row(
            corpus,
            f"{stored} of {len(test)}",
            *(f"{score(translator, test, **options):.2f}" for options in ({"weight": 0}, rule, {})),
            f"{news_alone:.2f}",
            *(f"{score(translator, news, **options):.2f}" for options in (rule, {})),
        )
    print(f"\nFixed rules, best on dev: {rules}")


if __name__ == "__main__":
    main()
