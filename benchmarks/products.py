"""The least time that a run's linear layers could take on this CPU."""

import timeit
from unittest import mock

import torch

from hf_knn_diverse.kernels.linear import LINEAR_LAYERS

ROWS, WIDTH = 1_024, 2_048


def seconds_of_products(run, precision):
    """The run's multiplications, at the rate that one large product reaches on all threads."""
    kind, counts = LINEAR_LAYERS[precision], []
    multiply = kind._multiply

    def counted(layer, *arguments):
        outputs = multiply(layer, *arguments)
        counts.append(outputs.numel() * layer.weight.shape[1])
        return outputs

    with mock.patch.object(kind, "_multiply", counted):
        run()
    layer, rows = kind(torch.randn(WIDTH, WIDTH)), torch.randn(ROWS, WIDTH)
    return sum(counts) / (ROWS * WIDTH**2) * min(timeit.repeat(lambda: layer(rows), number=1, repeat=20))
