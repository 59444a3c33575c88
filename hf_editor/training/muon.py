"""Muon (Jordan et al. 2024): momentum, orthogonalised."""

from collections import defaultdict
from collections.abc import Iterable

import torch
from torch import Tensor, nn

MOMENTUM = 0.95
NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)


class Muon(torch.optim.Optimizer):
    """The update of `torch.optim.Muon` with `match_rms_adamw`, for all matrices of one shape at once.

    torch's takes them one by one, which is a quarter of a small model's kernel launches.
    """

    def __init__(
        self, matrices: Iterable[nn.Parameter], weight_decay: float, rate_factor: float = 1.0
    ) -> None:
        by_shape = defaultdict(list)
        for matrix in matrices:
            by_shape[matrix.shape].append(matrix)
        groups = [{"params": group} for group in by_shape.values()]
        super().__init__(groups, {"lr": 0.0, "weight_decay": weight_decay, "rate_factor": rate_factor})

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            matrices, rate = group["params"], group["lr"] * group["rate_factor"]
            gradients = torch.stack([matrix.grad for matrix in matrices])
            state = self.state[matrices[0]]
            if not state:
                state["momentum"] = torch.zeros_like(gradients)
            nesterov = gradients.lerp_(state["momentum"].lerp_(gradients, 1 - MOMENTUM), MOMENTUM)
            updates = orthogonalize(nesterov).to(gradients.dtype, memory_format=torch.contiguous_format)
            torch._foreach_mul_(matrices, 1 - rate * group["weight_decay"])
            torch._foreach_add_(matrices, updates.unbind(), alpha=-rate * 0.2 * max(matrices[0].shape) ** 0.5)


def orthogonalize(matrices: Tensor) -> Tensor:
    """Push the singular values of (count, rows, columns) towards 1."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalize(matrices.mT).mT
    a, b, c = NEWTON_SCHULZ
    # Without autocast this is fp32, since a CPU that lacks bf16 would emulate it very slowly.
    x = matrices / matrices.norm(dim=(1, 2), keepdim=True).clamp(min=1e-7)
    for _ in range(5):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x
