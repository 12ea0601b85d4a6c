"""The recipe's loss. conf/base.yaml names the class and gives its arguments."""

from torch import Tensor, nn

from se_core.training.losses import Comparison, HybridLoss


class Loss(nn.Module):
    """The usual loss, plus a penalty on masks that jump from frame to frame."""

    def __init__(self, smoothness: float = 0.1) -> None:
        super().__init__()
        self.hybrid = HybridLoss()
        self.smoothness = smoothness

    def forward(self, comparison: Comparison) -> Tensor:
        """`comparison` has the estimate, the target, the noisy input and the model's taps."""
        jumps = comparison.taps["mask"].diff(dim=2)
        usual: Tensor = self.hybrid(comparison)
        return usual + self.smoothness * jumps.square().mean()
