from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from custom_networks.output_conv import OutputConv


def _conv(in_channels: int, out_channels: int, kernel: int = 3, stride: int = 1) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(in_channels, out_channels, kernel, stride, padding=(kernel - 1) // 2, bias=False),
        nn.BatchNorm2d(out_channels),
        nn.ReLU(inplace=True),
    )


class _Up(nn.Module):
    def __init__(self, coarse: int, fine: int) -> None:
        super().__init__()
        self.narrow = _conv(coarse, fine)
        self.merge = _conv(fine, fine)

    def forward(self, features: Tensor, skip: Tensor) -> Tensor:
        return self.merge(F.interpolate(self.narrow(features), scale_factor=2.0).add_(skip))


class CompactUNet(nn.Module):
    """A U-Net shaped for CPUs, and the generator of ``tuned.yaml``.

    No layer works at full resolution: the first halves it, and a pixel shuffle restores it. Batch norm
    folds into the convolutions at inference. Rows and columns must be multiples of ``2 ** len(widths)``.
    With ``error_map``, one more output channel learns how wrong the others are.

    >>> CompactUNet(widths=(4, 8))(torch.zeros(2, 1, 16, 24)).shape
    torch.Size([2, 1, 16, 24])
    """

    def __init__(
        self,
        *,
        in_channels: int = 1,
        out_channels: int = 1,
        widths: Sequence[int] = (32, 48, 64, 96, 128),
        error_map: bool = False,
    ) -> None:
        super().__init__()
        if len(widths) < 2:
            raise ValueError(f"widths needs at least two levels, not {widths!r}")
        self.in_channels = in_channels
        self.out_channels = out_channels
        self.widths = list(widths)
        self.error_map = error_map
        self.down = nn.ModuleList(
            nn.Sequential(_conv(fine, coarse, kernel=4, stride=2), _conv(coarse, coarse))
            for fine, coarse in pairwise([in_channels, *widths])
        )
        self.up = nn.ModuleList(_Up(coarse, fine) for coarse, fine in pairwise(widths[::-1]))
        self.output = OutputConv(widths[0], 4 * (out_channels + error_map), 1)
        # A channel that is blank throughout training, as the neighbours of single slices are, stays unused.
        nn.init.zeros_(self.down.get_parameter("0.0.0.weight")[:, 1:])

    def forward(self, slices: Tensor) -> Tensor:
        features, skips = slices, torch.jit.annotate(list[Tensor], [])
        for level in self.down:
            features = level(features)
            skips.append(features)
        skips.pop()
        for level in self.up:
            features = level(features, skips.pop())
        return F.pixel_shuffle(self.output(features), 2)
