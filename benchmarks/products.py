"""The least time that a run's linear layers could take on this CPU."""

import timeit

import torch

from hf_knn_diverse.models.linear import LINEAR_LAYERS, PackedLinear

ROWS, WIDTH = 1_024, 2_048


def seconds_of_products(run, precision):
    """The run's multiplications, at the rate that one large product reaches on all threads."""
    counts = []

    def count(module, inputs):
        if isinstance(module, PackedLinear):
            counts.append(inputs[0].numel() * len(module.weight))

    with torch.nn.modules.module.register_module_forward_pre_hook(count):
        run()
    layer, rows = LINEAR_LAYERS[precision](torch.randn(WIDTH, WIDTH)), torch.randn(ROWS, WIDTH)
    return sum(counts) / (ROWS * WIDTH**2) * min(timeit.repeat(lambda: layer(rows), number=1, repeat=20))
