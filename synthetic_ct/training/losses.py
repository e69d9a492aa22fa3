from torch import Tensor, nn
from torch.nn.functional import cross_entropy


class LevelCrossEntropy(nn.Module):
    """Cross-entropy between logits and the one channel of level numbers that ``SimplifyCTd`` makes."""

    def forward(self, logits: Tensor, level_numbers: Tensor) -> Tensor:
        return cross_entropy(logits.contiguous(), level_numbers[:, 0].long())
