from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from synthetic_ct.errors import InputError


class LevelCrossEntropy(nn.Module):
    """Cross-entropy between logits and the one channel of level numbers that ``SimplifyCTd`` makes.

    Taking the likeliest level loses the rare ones wherever the network is unsure, so bone is missed and
    the HU are too low. Larger ``weights`` for those levels undo that.
    """

    def __init__(self, weights: Sequence[float] | None = None) -> None:
        super().__init__()
        self.weights = weights

    def forward(self, logits: Tensor, level_numbers: Tensor) -> Tensor:
        if self.weights and len(self.weights) != logits.shape[1]:
            raise InputError(
                f"level_weights needs one weight for each of {logits.shape[1]} levels, not {self.weights}"
            )
        weights = (
            torch.tensor(self.weights, dtype=logits.dtype, device=logits.device) if self.weights else None
        )
        return cross_entropy(logits.contiguous(), level_numbers[:, 0].long(), weights)
