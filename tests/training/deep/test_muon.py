import pytest

torch = pytest.importorskip("torch", reason="needs the extra `train`")

from tsdetect.training.deep.muon import Muon  # noqa: E402


@pytest.mark.parametrize("shape", [(16, 48), (40, 12)])
def test_it_steps_as_pytorchs_does(shape):
    torch.manual_seed(0)
    start = torch.randn(shape)
    ours, theirs = (torch.nn.Parameter(start.clone()) for _ in range(2))
    optimisers = (
        Muon([ours], 0.1, 0.05),
        torch.optim.Muon([theirs], 0.1, weight_decay=0.05, adjust_lr_fn="match_rms_adamw"),
    )
    for _ in range(3):
        ours.grad = theirs.grad = torch.randn(shape)
        for optimiser in optimisers:
            optimiser.step()
    assert (ours - theirs).norm() < 0.05 * (theirs - start).norm()
