"""Muon, as PyTorch has it. PyTorch's works in bfloat16, and on a processor without that takes seven
times as long as the network."""

from collections.abc import Iterable

import torch
from torch import Tensor

MOMENTUM = 0.95
POLYNOMIAL, ROUNDS = (3.4445, -4.775, 2.0315), 5
ADAMS_STEP = 0.2  # The root mean square of AdamW's updates, so that both can share a rate.


class Muon(torch.optim.Optimizer):
    def __init__(self, matrices: Iterable[Tensor], rate: float, weight_decay: float) -> None:
        super().__init__(matrices, {"lr": rate, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override, unused-ignore]
        (group,) = self.param_groups
        for matrix in group["params"]:
            if not (state := self.state[matrix]):
                state["mean"] = torch.zeros_like(matrix)
            mean = state["mean"].lerp_(matrix.grad, 1 - MOMENTUM)
            update = orthogonalised(matrix.grad.lerp(mean, MOMENTUM))
            matrix.mul_(1 - group["lr"] * group["weight_decay"])
            matrix.sub_(update, alpha=group["lr"] * ADAMS_STEP * max(matrix.shape) ** 0.5)


def orthogonalised(matrix: Tensor) -> Tensor:
    """Its singular values brought near one. Newton-Schulz works on the small Gram matrix alone."""
    if len(matrix) > matrix.shape[1]:
        return orthogonalised(matrix.T).T
    matrix = matrix / matrix.norm().clamp(min=1e-7)
    gram, (a, b, c) = matrix @ matrix.T, POLYNOMIAL
    product = None
    for left in reversed(range(ROUNDS)):
        factor = torch.addmm(gram, gram, gram, beta=b, alpha=c)
        factor.diagonal().add_(a)
        product = factor if product is None else factor @ product
        if left:
            gram = factor @ gram @ factor
    assert product is not None
    return product @ matrix
