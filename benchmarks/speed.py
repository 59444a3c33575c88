"""Each feature through each interface, beside stock `generate` and CTranslate2, which have no retrieval."""

import functools
import json
import shutil
import tempfile
from pathlib import Path

import baselines
import common
import real_sizes
import torch
from products import seconds_of_products
from timing import measure_command, race

from hf_knn_diverse import Datastore, KNNLogitsProcessor, group_beam_search
from hf_knn_diverse.experiments.levels import at_level
from hf_knn_diverse.presets import PERTURBATIONS

TWENTY_BEAMS = {"num_beams": 20, "num_return_sequences": 20}
TWENTY_GROUPS = TWENTY_BEAMS | {"num_beam_groups": 20, "diversity_penalty": 0.5}


class Suites:
    def __init__(self, arguments, corpus):
        self.arguments, self.corpus = arguments, corpus
        self.store = common.store(arguments, corpus)
        self.translator = common.translator(arguments, corpus)
        self.test = [source for source, _ in common.pairs(arguments, corpus, "test")]
        self.int8_translator = common.translator(arguments, corpus, "int8")
        for translator in (self.translator, self.int8_translator):
            translator(self.test[:2], n=2)  # opens the index and packs the weights

    def candidates(self):
        sources, prompts = self._input(self.arguments.sentences)
        with KNNLogitsProcessor(self.translator.model, self.store) as knn:
            groups = {"custom_generate": group_beam_search, "logits_processor": [knn], **TWENTY_GROUPS}
            systems = {
                "Stock generate": baselines.at_each(
                    (6, 15), baselines.generate, *common.t5(), prompts, **TWENTY_BEAMS
                ),
                **self._ctranslate2(prompts, (6, 12), beams=20),
                "group_beam_search, 20 groups": baselines.generate(*common.t5(), prompts, 16, **groups),
                "Translator, 20 groups": lambda: self.translator(sources, n=20, search="groups"),
                "Translator": lambda: self.translator(sources, n=20),
                "Translator, int8": lambda: self.int8_translator(sources, n=20),
            }
            self._race("20 candidates", sources, systems)
        for name, translator in (("float32", self.translator), ("int8", self.int8_translator)):
            seconds = seconds_of_products(functools.partial(translator, sources, n=20), name)
            print(f"The matrix products alone, in {name}: {len(sources) / seconds:.1f} sentences/s")

    def int8(self):
        """Against CTranslate2 alone, which is quick enough for more sentences."""
        if not self.arguments.ctranslate2:
            return
        sources, prompts = self._input(3 * self.arguments.sentences)
        systems = {
            "CTranslate2, a batch for each thread": self._engine(
                "int8", prompts, (6, 12), 20, side_by_side=True
            ),
            "CTranslate2, one batch at a time": self._engine("int8", prompts, (15,), 20, side_by_side=False),
            "Translator": lambda: self.int8_translator(sources, n=20),
        }
        self._race("20 candidates in int8", sources, systems)

    def five(self):
        sources, prompts = self._input(self.arguments.sentences)
        five_beams = {"num_beams": 5, "num_return_sequences": 5}
        systems = {
            "Stock generate": baselines.at_each(
                (16, 48), baselines.generate, *common.t5(), prompts, **five_beams
            ),
            **self._ctranslate2(prompts, (12, 25), beams=5),
            "Translator": lambda: self.translator(sources, n=5),
            "Translator, int8": lambda: self.int8_translator(sources, n=5),
        }
        self._race("5 candidates", sources, systems)

    def lists_one_by_one(self):
        sources, prompts = self._input(self.arguments.sentences // 6)
        systems = {
            "Stock generate": baselines.generate(*common.t5(), prompts, 1, **TWENTY_BEAMS),
            **self._ctranslate2(prompts, (1,), beams=20),
            "Translator": lambda: [self.translator(source, n=20) for source in sources],
            "Translator, int8": lambda: [self.int8_translator(source, n=20) for source in sources],
        }
        self._race("20 candidates, one sentence at a time", sources, systems)

    def greedy(self):
        sources, prompts = self._input(1000)
        systems = {
            "Stock generate": baselines.at_each((32, 128), baselines.generate, *common.t5(), prompts),
            **self._ctranslate2(prompts, (64, 128), beams=1),
            "Translator": lambda: self.translator(sources, beams=1),
            "Translator, int8": lambda: self.int8_translator(sources, beams=1),
            "Translator, default beams": lambda: self.translator(sources),
        }
        self._race("One beam", sources, systems)

    def single(self):
        sources, prompts = self._input(self.arguments.sentences)
        systems = {
            "Stock generate": baselines.generate(*common.t5(), prompts, 1),
            **self._ctranslate2(prompts, (1,), beams=1),
            "Translator": lambda: [self.translator(source, beams=1) for source in sources],
            "Translator, int8": lambda: [self.int8_translator(source, beams=1) for source in sources],
        }
        self._race("One beam, one sentence at a time", sources, systems)

    def processor(self):
        """At a fixed length, since retrieval changes the translations."""
        for beams, batch_size, count in ((1, 1, 16), (1, 32, 128), (5, 16, 48)):
            sources, prompts = self._input(count)
            run = functools.partial(
                baselines.generate,
                *common.t5(),
                prompts,
                batch_size,
                num_beams=beams,
                min_new_tokens=20,
                max_new_tokens=20,
            )
            with KNNLogitsProcessor(self.translator.model, self.store) as knn:
                systems = {"Stock generate": run(), "With the processor": run(logits_processor=[knn])}
                self._race(f"The processor, {beams} beams, batch {batch_size}, 20 tokens", sources, systems)

    def perturbations(self):
        sources, _ = self._input(self.arguments.sentences)
        run = functools.partial(self.translator, sources, n=20, search="groups")
        kinds = reversed(PERTURBATIONS)
        self._race(
            "20 groups",
            sources,
            {kind: functools.partial(run, **at_level(kind, 0.5, self.store)) for kind in kinds},
        )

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
        """Teacher forcing runs on one batch in ten, spread over the corpus. Both are in pairs a second.

        The peak memory includes this process's translator and open store.
        """
        pairs = common.pairs(self.arguments, self.corpus, "train")
        model, tokenizer = common.t5()
        batches = [pairs[start : start + 32] for start in range(0, len(pairs), 32)][::10]

        @torch.inference_mode()
        def teacher_force():
            for batch in batches:
                prompts, targets = [self.store.task.prompt(s) for s, _ in batch], [t for _, t in batch]
                inputs = tokenizer(prompts, text_target=targets, return_tensors="pt", padding=True).to(
                    model.device
                )
                decoder_ids = model.prepare_decoder_input_ids_from_labels(inputs.pop("labels"))
                model(**inputs, decoder_input_ids=decoder_ids, use_cache=False)

        with tempfile.TemporaryDirectory() as folder:
            build = functools.partial(
                Datastore.build, model, tokenizer, pairs, Path(folder, "store"), **common.LANGUAGES
            )
            counts = [sum(map(len, batches)), len(pairs)]
            race(
                f"{self.corpus}: a whole build", counts, {"Teacher forcing": teacher_force, "Build": build}, 1
            )

    def _input(self, count):
        sources = common.evenly(self.test, count)
        return sources, [self.store.task.prompt(source) for source in sources]

    def _ctranslate2(self, prompts, batch_sizes, beams):
        kinds = ("float32", "int8") if self.arguments.ctranslate2 else ()
        return {
            f"CTranslate2, {kind}": self._engine(kind, prompts, batch_sizes, beams, max(batch_sizes) > 1)
            for kind in kinds
        }

    def _engine(self, kind, prompts, batch_sizes, beams, side_by_side):
        engine = baselines.ctranslate2_engine(common.MODEL, self.arguments.cache, kind, side_by_side)
        return baselines.at_each(
            batch_sizes, baselines.ctranslate2, engine, common.t5()[1], prompts, beams=beams
        )

    def _race(self, title, sources, systems):
        race(
            f"{self.corpus}, {len(sources)} sentences: {title}",
            [len(sources)] * len(systems),
            systems,
            self.arguments.repeats,
        )


def _made_up_list(source, target):
    words = target.split()
    texts = (" ".join([*words[:place], "und", *words[place + 1 :]]) for place in range(20))
    return json.dumps({"source": source, "candidates": [{"text": text, "score": 0} for text in texts]}) + "\n"


def main():
    suites = [name for name in vars(Suites) if not name.startswith("_")] + ["real_sizes"]
    parser = common.parser(__doc__)
    parser.add_argument("--corpora", nargs="+", default=common.DOMAINS)
    parser.add_argument("--suites", nargs="+", choices=suites, default=suites)
    parser.add_argument("--sentences", type=int, default=60)
    parser.add_argument("--repeats", type=int, default=2)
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
