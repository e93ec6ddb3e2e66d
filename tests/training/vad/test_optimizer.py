import torch

from tonewise.training.vad.optimizer import Muon


def test_matches_torch_muon():
    torch.manual_seed(0)
    actual, expected = (torch.nn.Parameter(torch.ones(12, 5)) for _ in range(2))
    options = {"weight_decay": 0.05, "momentum": 0.9, "adjust_lr_fn": "match_rms_adamw"}
    optimizers = Muon([actual], weight_decay=0.05), torch.optim.Muon([expected], **options)
    for gradient in torch.randn(3, 12, 5):
        actual.grad, expected.grad = gradient.clone(), gradient.clone()
        for optimizer in optimizers:
            optimizer.step()
    assert (actual - expected).norm() < 0.1 * (expected - 1).norm()
