import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from hf_knn_diverse.kernels.bfloat16 import BFLOAT16, add_bfloat16, to_bfloat16, write_rows
from hf_knn_diverse.kernels.compiling import aligned, exp_below_one
from hf_knn_diverse.kernels.top_k import largest
from hf_knn_diverse.kernels.transfers import packed, unpacked


@given(st.floats(-200, 0, width=32) | st.just(-np.inf))
def test_the_vectorised_exponential_is_exp(x):
    assert exp_below_one(np.float32(x)) == pytest.approx(np.exp(x), rel=1e-6, abs=1e-37)


@given(st.integers(1, 9_000), st.integers(1, 12), st.integers(0, 99), st.booleans())
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])  # the second goes the GPU's way
def test_largest_equals_topk(dtype, vocabulary, size, seed, best_come_last):
    scores = torch.randn(3, vocabulary, dtype=dtype, generator=torch.Generator().manual_seed(seed))
    scores[:, -5:] += 10 * best_come_last
    expected = scores.topk(min(size, vocabulary)).indices
    assert torch.equal(largest(scores, size).sort().values, expected.sort().values)


@given(st.lists(st.floats(-(2.0**100), 2.0**100, width=32), min_size=2, max_size=40))
def test_stored_keys_are_the_nearest_bfloat16(numbers):
    rows = np.array([numbers], np.float32)
    table = write_rows(rows, aligned(2, len(numbers) - 1, dtype=BFLOAT16), np.array([1]))
    stored, exact = torch.from_numpy(table[1]).view(torch.bfloat16).float(), torch.from_numpy(rows[0, 1:])
    assert torch.equal((stored - exact).abs(), (exact.bfloat16().float() - exact).abs())


@given(st.integers(0, 10_000))
def test_bfloat16_rows_are_added_by_place(seed):
    rng = np.random.default_rng(seed)
    (rows, table), places = (
        (rng.normal(size=(4, n)).astype(np.float32) for n in (37, 50)),
        rng.integers(4, size=4),
    )
    expected = rows + table[places, :37]
    np.testing.assert_allclose(add_bfloat16(rows, to_bfloat16(table), places), expected, atol=0.02)


@given(st.integers(0, 3), st.integers(1, 3))
def test_columns_of_any_size_and_type_come_back_from_one_transfer(rows, columns):
    table = torch.arange(rows * columns).view(rows, columns)
    tensors = [each[:, -1] for each in (table > 1, table, table.float())] + [table.T, table.sum()]
    for array, tensor in zip(unpacked(packed(tensors), tensors), tensors, strict=True):
        np.testing.assert_array_equal(array, tensor.numpy(), strict=True)
