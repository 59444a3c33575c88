import numpy as np
import torch
from torch.nn import functional as F

from hf_editor.model.ctc_editor import ctc_loss, ctc_tokens
from hf_editor.model.sequences_editor import FIRST_WORD, PAD

A, B = FIRST_WORD, FIRST_WORD + 1


def test_the_loss_and_its_gradient_equal_ctc_over_the_whole_vocabulary():
    torch.manual_seed(0)
    sizes, targets = np.array([5, 2, 40, 6]), [[A, A, B], [], [B], [A, B, A]]
    logits = torch.randn(sizes.sum(), FIRST_WORD + 9, requires_grad=True)
    expected = sum(
        F.ctc_loss(
            gap.log_softmax(1), torch.tensor(words).long(), (len(gap),), (len(words),), reduction="sum"
        )
        for gap, words in zip(logits.split(sizes.tolist()), targets, strict=True)
    )
    loss = ctc_loss(logits, sizes, np.array([words + [PAD] * (3 - len(words)) for words in targets]))
    torch.testing.assert_close(loss, expected)
    gradients = (torch.autograd.grad(each, logits) for each in (loss, expected))
    torch.testing.assert_close(*gradients, rtol=0, atol=2e-4)  # float32 sums over 40 placeholders


def test_repeats_merge_within_a_gap_but_not_across_a_blank_or_a_kept_token():
    logits = F.one_hot(torch.tensor([A, A, PAD, A, A, B]), B + 1).float()
    is_placeholder = np.array([[0, 1, 1, 1, 1, 0, 1, 1, 0]], bool)
    assert ctc_tokens(logits, is_placeholder).tolist() == [A, PAD, PAD, A, A, B]
