"""A whole build in each precision and size, and what its store is worth on the dev set."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import common
import meaning

from hf_knn_diverse import Datastore, DiverseTranslator
from hf_knn_diverse.metrics import bleu

VARIANTS = {"float32": {"precision": "float32"}, "default": {}, "quarter": {"key_width": 112}}
ELSEWHERE = """
import sys, time
from hf_knn_diverse import Datastore
from hf_knn_diverse.models.loading import load_model
loaded, start = load_model(sys.argv[1]), time.perf_counter()
Datastore.build(*loaded, sys.argv[2], sys.argv[3], source_lang="en", target_lang="de")
print(time.perf_counter() - start)
"""


def main():
    parser = common.parser(__doc__)
    parser.add_argument("--corpora", nargs="+", default=["postgres-ende", "wagtail-ende"])
    parser.add_argument("--variants", nargs="+", choices=VARIANTS, default=list(VARIANTS))
    parser.add_argument("--other", type=Path, help="a checkout of another version, whose build is timed too")
    arguments = parser.parse_args()
    common.print_machine()
    common.print_header("Corpus", "Build", "Seconds", "Keys a second", "Bytes a key", "Dev BLEU")
    for corpus in arguments.corpora:
        train = arguments.data.absolute() / corpus / "train"
        sources, references = zip(*common.pairs(arguments, corpus, "dev"), strict=True)
        with tempfile.TemporaryDirectory() as folder:
            if arguments.other:
                line = [sys.executable, "-c", ELSEWHERE, common.MODEL, train, Path(folder, "other")]
                env = os.environ | {"PYTHONPATH": str(arguments.other.absolute())}
                seconds = float(subprocess.check_output(line, cwd=folder, env=env))
                common.print_row(corpus, arguments.other.name, seconds, "", "", "")
            for name in arguments.variants:
                loaded, start = common.t5(), time.perf_counter()
                store = Datastore.build(
                    *loaded, train, Path(folder, name), **common.LANGUAGES, **VARIANTS[name]
                )
                seconds, keys = time.perf_counter() - start, store.key_count
                score = bleu(meaning.firsts(DiverseTranslator(*loaded, store), sources), references)
                size = store.manifest.summary()["bytes"] // keys
                common.print_row(corpus, name, seconds, round(keys / seconds), size, f"{score:.2f}")


if __name__ == "__main__":
    main()
