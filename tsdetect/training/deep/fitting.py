"""The one optimisation loop. It saves itself as it goes, and resumes where it stopped."""

from collections.abc import Callable, Iterable
from pathlib import Path

import torch
from torch import Tensor, nn

from tsdetect.training.deep.muon import Muon

SAVE_EVERY = 250
WARM_UP, COOL_DOWN = 0.02, 0.6  # Shares of the steps over which the rate rises, and falls to zero.


def half_precision() -> torch.autocast:
    """bfloat16 is three times as fast where the processor has it, and far slower elsewhere."""
    return torch.autocast("cpu", enabled=torch.cpu.get_capabilities().get("avx512_bf16", False))


def float_type() -> torch.dtype:
    return torch.bfloat16 if torch.is_autocast_enabled("cpu") else torch.float32


def fit(
    network: nn.Module,
    loss: Callable[[int], Tensor],
    steps: int,
    rate: float,
    checkpoint: Path,
    track: Callable[[range], Iterable[int]],
) -> None:
    """Muon for the hidden convolutions and AdamW for the rest. `loss` takes the step's number."""
    hidden: list[Tensor] = []
    others: list[Tensor] = []
    for name, parameter in network.named_parameters():
        (hidden if ".weights." in name else others).append(parameter)
    optimisers = [
        Muon(hidden, rate, weight_decay=0.05),
        torch.optim.AdamW(others, rate, weight_decay=0),
    ]
    parts: list[nn.Module | torch.optim.Optimizer] = [network, *optimisers]
    done = 0
    if checkpoint.exists():
        done, *states = torch.load(checkpoint)
        for part, state in zip(parts, states, strict=True):
            part.load_state_dict(state)
    network.train()
    for step in track(range(done, steps)):
        network.zero_grad()
        loss(step).backward()
        nn.utils.clip_grad_norm_(network.parameters(), 10)
        share = min((step + 1) / (WARM_UP * steps), 1, (1 - step / steps) / COOL_DOWN)
        for optimiser in optimisers:
            optimiser.param_groups[0]["lr"] = rate * share
            optimiser.step()
        if (step + 1) % SAVE_EVERY == 0 or step + 1 == steps:
            partial = checkpoint.with_suffix(".partial")
            torch.save([step + 1, *(part.state_dict() for part in parts)], partial)
            partial.replace(checkpoint)
    network.eval()


def box_loss(boxes: Tensor, truth: Tensor) -> tuple[Tensor, Tensor]:
    """One minus the generalised overlap of each pair, and their plain overlap."""

    def area(low: Tensor, high: Tensor) -> Tensor:
        return (high - low).clamp(min=0).prod(dim=1)

    (low, high), (true_low, true_high) = boxes.split(2, dim=1), truth.split(2, dim=1)
    shared = area(low.maximum(true_low), high.minimum(true_high))
    union = area(low, high) + area(true_low, true_high) - shared
    hull = area(low.minimum(true_low), high.maximum(true_high))
    return 2 - shared / union - union / hull, (shared / union).detach()
