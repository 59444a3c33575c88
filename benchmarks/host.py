"""The host's share of a list of 20: what no device would take over. It needs no GPU."""

import time
from collections import Counter

import common
import torch

from hf_knn_diverse.engines.base import BaseEngine
from hf_knn_diverse.engines.fused.engine import FusedEngine
from hf_knn_diverse.search.constraints.required import RequiredTexts
from hf_knn_diverse.search.step import Step
from hf_knn_diverse.search.strategies import spread, spread_list

PARTS = {
    "On the device": [
        (FusedEngine, "start"), (BaseEngine, "advance"), (FusedEngine, "log_probs"), (Step, "retrieve"),
        (Step, "shortlist"),
    ],
    "In kernels, which run beside other threads": [
        (spread, "_pick"), (spread_list, "thin_out"), (spread_list, "distances_between"),
    ],
    "Constraints": [(RequiredTexts, "restrict")],
}  # fmt: skip
seconds, inner = Counter(), [0.0]


def timed(function, part):
    """Counts the time that no other timed function, called from this one, has counted."""

    def run(*arguments, **options):
        start = time.process_time()
        inner.append(0.0)
        result = function(*arguments, **options)
        spent = time.process_time() - start
        seconds[part] += spent - inner.pop()
        inner[-1] += spent
        return result

    return run


if __name__ == "__main__":
    arguments = common.parser(__doc__).parse_args()
    torch.set_num_threads(1)
    translator = common.translator(arguments, "postgres-ende", "int8")
    sources = [source for source, _ in common.pairs(arguments, "postgres-ende", "dev")]
    translator(sources[:100], n=20)
    for part, places in PARTS.items():
        for owner, name in places:
            setattr(owner, name, timed(getattr(owner, name), part))
    timed(translator, "The rest of the search, text and checks")(sources[100:300], n=20)
    common.print_header("Part", "Milliseconds for a list")
    for part, spent in seconds.items():
        common.print_row(part, 1000 * spent / 200)
