"""A language model with a store: examples in the prompt, kNN, and both."""

import json

import common
import meaning
import torch
from rapidfuzz import fuzz, process
from timing import race

from hf_knn_diverse import Datastore, DiverseTranslator
from hf_knn_diverse.metrics import bleu

MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
CORPUS = "postgres-ende"
CANDIDATES = 5


def edited_cases(arguments):
    lines = (arguments.data / CORPUS / "edited.jsonl").read_text().splitlines()
    return common.evenly(list(map(json.loads, lines)), arguments.edited)


def translator(arguments, examples):
    """Its store holds pairs spread over the training set, and the originals of the edited sources."""
    path = common.cache(arguments) / "stores" / f"{CORPUS}-{arguments.pairs}-{examples}"
    if not path.joinpath("datastore.json").exists():
        train = common.pairs(arguments, CORPUS, "train")
        sources, cases = [source for source, _ in train], edited_cases(arguments)
        originals = (process.extractOne(case["source"], sources, scorer=fuzz.ratio)[2] for case in cases)
        pairs = [*common.evenly(train, arguments.pairs), *(train[number] for number in originals)]
        options = {"examples": examples, "precision": arguments.precision}
        Datastore.build(*common.t5(arguments.model), pairs, path, **common.LANGUAGES, **options)
    store = Datastore.from_pretrained(path)
    return DiverseTranslator(*common.t5(arguments.model), store, precision=arguments.precision)


def quality(arguments):
    pairs = common.evenly(common.pairs(arguments, CORPUS, arguments.split), arguments.sentences)
    (sources, references), cases = zip(*pairs, strict=True), edited_cases(arguments)
    systems = {
        "Examples only": (3, meaning.ALONE),
        "Examples and kNN (default)": (3, {}),
        "Model alone": (0, meaning.ALONE),
        "kNN only": (0, {}),
    }
    common.print_header("System", "BLEU", f"Wrong, of {len(cases)} edited sources")
    for name, (examples, options) in systems.items():
        its = translator(arguments, examples)
        score = bleu(meaning.firsts(its, sources, **options), references)
        texts = meaning.firsts(its, [case["source"] for case in cases], **options)
        common.print_row(name, score, sum(map(meaning.is_wrong, cases, texts, strict=True)))


def speed(arguments):
    """Stock `generate` gets the same prompts and end tokens, and the best of two batch sizes."""
    ours = translator(arguments, 3)
    model, tokenizer, store = ours.model, ours.tokenizer, ours.store
    sources = [source for source, _ in common.pairs(arguments, CORPUS, "test")]

    def stock(size):
        def run(texts):
            for start in range(0, len(texts), size):
                prompts = list(map(store.prompt, sorted(texts, key=len)[start : start + size]))
                batch = tokenizer(prompts, return_tensors="pt", padding=True, padding_side="left")
                model.generate(
                    **batch.to(model.device), num_beams=CANDIDATES, num_return_sequences=CANDIDATES,
                    max_new_tokens=arguments.limit, eos_token_id=ours.codec.end_ids, early_stopping=True,
                )  # fmt: skip

        return run

    def system(precision):
        its = DiverseTranslator(model, tokenizer, store, precision=precision)
        return lambda texts: its(texts, n=CANDIDATES, max_new_tokens=arguments.limit)

    systems = {"Stock beam search": {f"(batch {size})": stock(size) for size in (1, 4)}}
    systems |= {"Ours": system(None), "Ours, int8": system("int8")}
    with torch.inference_mode():
        race(f"{CANDIDATES} candidates", systems, common.evenly(sources, arguments.timed), sources[1:2], 0)


if __name__ == "__main__":
    parser = common.parser(__doc__)
    parser.add_argument("--model")
    parser.add_argument("--parts", nargs="+", default=["quality", "speed"])
    parser.add_argument("--precision", default="bfloat16", help="of the build, and of the quality runs")
    parser.add_argument("--split", default="test")
    for option, default in {"pairs": 1000, "sentences": 200, "edited": 60, "timed": 8, "limit": 64}.items():
        parser.add_argument(f"--{option}", type=int, default=default)
    parser.set_defaults(model=MODEL)
    given = parser.parse_args()
    common.print_machine()
    for part in given.parts:
        {"quality": quality, "speed": speed}[part](given)
