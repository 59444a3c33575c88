"""Lists of 20 candidates: our default against kNN beam search and the paper's methods."""

import json

import common

from hf_knn_diverse.documents.candidates import read_translations
from hf_knn_diverse.experiments.comparison import compare
from hf_knn_diverse.experiments.report import markdown
from hf_knn_diverse.experiments.systems import System, systems
from hf_knn_diverse.metrics.fluency import pll_measures
from hf_knn_diverse.metrics.masked_lm import PllScorer
from hf_knn_diverse.metrics.measures import score


def main():
    parser = common.parser(__doc__)
    parser.add_argument("--corpora", nargs="+", default=common.DOMAINS)
    parser.add_argument("--sentences", type=int, default=500, help="spread over the test set")
    parser.add_argument("--systems", nargs="+", help="names, as in the table; default: all")
    parser.add_argument("--levels", type=float, nargs="*", default=[0.25, 1])
    parser.add_argument("--penalties", type=float, nargs="*", default=[], help="more rows of static noise")
    parser.add_argument("--precision")
    parser.add_argument("--pll", type=int, default=0, help="how many of the lists get MinPLL, which is slow")
    arguments = parser.parse_args()
    pll = PllScorer.from_pretrained(precision="bf16") if arguments.pll else None
    for corpus in arguments.corpora:
        translator = common.translator(arguments, corpus, arguments.precision)
        test = common.evenly(common.pairs(arguments, corpus, "test"), arguments.sentences)
        rule = common.fixed_rule(arguments, corpus)
        chosen = systems(translator.store, rule, arguments.levels)
        static = next(system for system in chosen if system.curve == "static")
        chosen = [system for system in chosen if not arguments.systems or system.name in arguments.systems]
        chosen += [
            System(f"{static.name}, penalty {penalty}", static.options | {"diversity_penalty": penalty})
            for penalty in arguments.penalties
        ]
        folder = arguments.cache / "diversity"
        results = compare(translator, test, chosen, folder)
        for row in results["systems"] if pll else ():
            lists = common.evenly(
                [each.texts for each in read_translations(folder / row["file"])], arguments.pll
            )
            row["min_pll"] = score(pll_measures(lists, pll)["min_pll"], len(lists))
        print(f"\n{corpus}, fixed rule {json.dumps(rule)}\n\n{markdown(results)}", flush=True)


if __name__ == "__main__":
    main()
