"""Each feature through each interface, beside stock `generate` and CTranslate2, which have no retrieval."""

import functools
import json
import shutil
import tempfile
from pathlib import Path

import baselines
import common
import real_sizes
from timing import measure, measure_command, race

from hf_knn_diverse import Datastore, DiverseTranslator, KNNLogitsProcessor, group_beam_search
from hf_knn_diverse.experiments.levels import at_level
from hf_knn_diverse.presets import PERTURBATIONS

PRECISIONS = ("float32", "int8")
TWENTY_BEAMS = {"num_beams": 20, "num_return_sequences": 20}
TWENTY_GROUPS = TWENTY_BEAMS | {"num_beam_groups": 20, "diversity_penalty": 0.5}


class Suites:
    """Each race gets new translators and engines, so that none is warmer than another."""

    def __init__(self, arguments, corpus):
        self.arguments, self.corpus = arguments, corpus
        self.store = common.store(arguments, corpus)
        self.test, dev = (
            [source for source, _ in common.pairs(arguments, corpus, each)] for each in ("test", "dev")
        )
        self.warm_up = common.evenly(dev, 4)

    def candidates(self):
        with KNNLogitsProcessor(common.t5()[0], self.store) as knn:
            groups = {"custom_generate": group_beam_search, "logits_processor": [knn], **TWENTY_GROUPS}
            systems = {
                "Stock generate": self._generate((6, 15), **TWENTY_BEAMS),
                **self._ctranslate2((6, 12), beams=20),
                "group_beam_search, 20 groups": self._generate((16,), **groups),
                "Translator, 20 groups": self._translator(n=20, search="groups"),
                **self._translators(n=20),
            }
            self._race("20 candidates", systems)

    def int8(self):
        """Against CTranslate2 alone, which is quick enough for more sentences."""
        systems = {
            **self._ctranslate2((6, 12), beams=20, precisions=["int8"]),
            "Translator": self._translator("int8", n=20),
        }
        self._race("20 candidates in int8", systems, 3 * self.arguments.sentences)

    def five(self):
        systems = {
            "Stock generate": self._generate((16, 48), num_beams=5, num_return_sequences=5),
            **self._ctranslate2((12, 25), beams=5),
            **self._translators(n=5),
        }
        self._race("5 candidates", systems)

    def lists_one_by_one(self):
        systems = {
            "Stock generate": self._generate((1,), **TWENTY_BEAMS),
            **self._ctranslate2((1,), beams=20),
            **self._translators(n=20, batch_size=1),
        }
        self._race("20 candidates, one sentence at a time", systems, self.arguments.sentences // 6)

    def greedy(self):
        systems = {
            "Stock generate": self._generate((32, 128)),
            **self._ctranslate2((64, 128), beams=1),
            **self._translators(beams=1),
            "Translator, default beams": self._translator(),
        }
        self._race("One beam", systems, 10 * self.arguments.sentences)

    def single(self):
        systems = {
            "Stock generate": self._generate((1,)),
            **self._ctranslate2((1,), beams=1),
            **self._translators(beams=1, batch_size=1),
        }
        self._race("One beam, one sentence at a time", systems)

    def processor(self):
        """At a fixed length, since retrieval changes the translations."""
        for beams, batch_size, count in ((1, 1, 16), (1, 32, 128), (5, 16, 48)):
            run = functools.partial(
                self._generate, (batch_size,), num_beams=beams, min_new_tokens=20, max_new_tokens=20
            )
            with KNNLogitsProcessor(common.t5()[0], self.store) as knn:
                systems = {"Stock generate": run(), "With the processor": run(logits_processor=[knn])}
                self._race(f"The processor, {beams} beams, batch {batch_size}, 20 tokens", systems, count)

    def perturbations(self):
        levels = {kind: at_level(kind, 0.5, self.store) for kind in reversed(PERTURBATIONS)}
        systems = {kind: self._translator(n=20, search="groups", **level) for kind, level in levels.items()}
        self._race("20 groups", systems)

    def commands(self):
        """On a copy of the store. `tune` reads 100 dev pairs, and `add` and `evaluate` the whole dev set."""
        dev = self.arguments.data / self.corpus / "dev"
        with tempfile.TemporaryDirectory() as folder:
            store = shutil.copytree(self.store.path, Path(folder, "store"))
            lists = Path(folder, "lists.jsonl")
            lists.write_text(
                "".join(_made_up_list(*pair) for pair in common.pairs(self.arguments, self.corpus, "dev"))
            )
            lines = {
                "--help": ["--help"],
                "info": ["info", store],
                "translate, one line": ["translate", "--store", store],
                "evaluate, lists of 20": ["evaluate", lists, "--references", dev.with_suffix(".de")],
                "tune": ["tune", store, dev, "--limit", "100"],
                "add": ["add", store, dev],
            }
            print(f"\n{self.corpus}: commands, with start-up\n")
            common.print_header("Command", "Seconds", "Peak GB")
            for name, line in lines.items():
                seconds, memory = measure_command(["knn-diverse", *line], self.test[0])
                common.print_row(name, f"{seconds:.2f}", memory)

    def build(self):
        """The peak memory includes this process's open store."""
        pairs = common.pairs(self.arguments, self.corpus, "train")
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "store")
            seconds, memory = measure(lambda: Datastore.build(*common.t5(), pairs, path, **common.LANGUAGES))
        print(f"\n{self.corpus}: a whole build takes {seconds:.0f} s and {memory:.1f} GB")
        print(f"That is {self.store.key_count / seconds:.0f} keys a second")

    def _generate(self, batch_sizes, **options):
        return baselines.at_each(batch_sizes, baselines.generate, *common.t5(), self.store.task, **options)

    def _translator(self, precision=None, **options):
        return functools.partial(DiverseTranslator(*common.t5(), self.store, precision=precision), **options)

    def _translators(self, **options):
        return {f"Translator, {each}": self._translator(each, **options) for each in PRECISIONS}

    def _ctranslate2(self, batch_sizes, beams, precisions=PRECISIONS):
        systems = {}
        for precision in precisions if self.arguments.ctranslate2 else ():
            engine = baselines.ctranslate2_engine(
                common.MODEL, self.arguments.cache, precision, max(batch_sizes) > 1
            )
            systems[f"CTranslate2, {precision}"] = baselines.at_each(
                batch_sizes, baselines.ctranslate2, engine, common.t5()[1], self.store.task, beams=beams
            )
        return systems

    def _race(self, title, systems, count=None):
        sources = common.evenly(self.test, count or self.arguments.sentences)
        race(f"{self.corpus}: {title}", systems, sources, self.warm_up, self.arguments.repeats)


def _made_up_list(source, target):
    words = target.split()
    texts = (" ".join([*words[:place], "und", *words[place + 1 :]]) for place in range(20))
    return json.dumps({"source": source, "candidates": [{"text": text, "score": 0} for text in texts]}) + "\n"


def main():
    suites = [name for name in vars(Suites) if not name.startswith("_")] + ["real_sizes"]
    parser = common.parser(__doc__)
    parser.add_argument("--corpora", nargs="+", default=common.DOMAINS)
    parser.add_argument("--suites", nargs="+", choices=suites, default=suites)
    parser.add_argument("--sentences", type=int, default=100)
    parser.add_argument("--repeats", type=int, default=1, help="after the first call")
    parser.add_argument("--ctranslate2", action="store_true", help="needs: pip install ctranslate2")
    arguments = parser.parse_args()
    common.print_machine()
    for corpus in arguments.corpora:
        runner = Suites(arguments, corpus)
        for suite in arguments.suites:
            if suite != "real_sizes":
                getattr(runner, suite)()
    if "real_sizes" in arguments.suites:
        real_sizes.main(["--repeats", str(arguments.repeats)])


if __name__ == "__main__":
    main()
