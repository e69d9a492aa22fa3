from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from custom_networks.output_conv import OutputConv


class InstanceNorm(nn.InstanceNorm2d):
    """Instance norm as the batch norm of each image alone, whose kernel keeps to channels-last memory."""

    def __init__(self, channels: int) -> None:
        super().__init__(channels, affine=True)

    def forward(self, input: Tensor) -> Tensor:
        if not torch.jit.is_scripting():  # noqa: SIM102 (TorchScript skips only a lone test of this)
            if not torch.onnx.is_in_onnx_export():
                images = [
                    F.batch_norm(image, None, None, self.weight, self.bias, True) for image in input.split(1)
                ]
                return images[0] if len(images) == 1 else torch.cat(images)
        return F.instance_norm(input, weight=self.weight, bias=self.bias)


class ResidualUnit(nn.Module):
    """Twice (3 × 3 convolution, instance norm, ReLU), plus a 1 × 1 shortcut."""

    def __init__(self, in_channels: int, out_channels: int, *, stride: int = 1) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.Conv2d(in_channels, out_channels, 3, stride, padding=1, bias=False),
            InstanceNorm(out_channels),
            nn.ReLU(inplace=True),
            nn.Conv2d(out_channels, out_channels, 3, padding=1, bias=False),
            InstanceNorm(out_channels),
            nn.ReLU(inplace=True),
        )
        self.stride = stride
        self.shortcut = nn.Conv2d(in_channels, out_channels, 1)

    def forward(self, features: Tensor) -> Tensor:
        # The backward pass of a strided 1 × 1 convolution of few channels can corrupt memory on a CPU.
        sampled = features[:, :, :: self.stride, :: self.stride]
        return self.shortcut(sampled).add_(self.layers(features))


class UpUnit(nn.Module):
    """A residual unit on the upsampled coarse features, joined to a long skip."""

    def __init__(self, coarse_channels: int, fine_channels: int) -> None:
        super().__init__()
        self.unit = ResidualUnit(coarse_channels + fine_channels, fine_channels)

    def forward(self, coarse: Tensor, skip: Tensor) -> Tensor:
        return self.unit(torch.cat([F.interpolate(coarse, scale_factor=2.0), skip], dim=1))


class ResidualUNet(nn.Module):
    """The Comp-cycleGAN's generator. Five widths give its nine units: four down, a bridge, four up.

    Rows and columns must be multiples of ``2 ** (len(widths) - 1)``.

    >>> ResidualUNet(in_channels=2, widths=(4, 8, 16))(torch.zeros(1, 2, 32, 32)).shape
    torch.Size([1, 1, 32, 32])
    """

    def __init__(
        self, *, in_channels: int = 1, out_channels: int = 1, widths: Sequence[int] = (32, 64, 128, 256, 512)
    ) -> None:
        super().__init__()
        if len(widths) < 2:
            raise ValueError(f"widths needs at least two levels, not {widths!r}")
        self.in_channels = in_channels
        self.out_channels = out_channels
        self.widths = list(widths)
        self.down = nn.ModuleList(
            [ResidualUnit(in_channels, widths[0])]
            + [ResidualUnit(fine, coarse, stride=2) for fine, coarse in pairwise(widths)]
        )
        self.up = nn.ModuleList(UpUnit(coarse, fine) for coarse, fine in pairwise(widths[::-1]))
        self.output = OutputConv(widths[0], out_channels, 1)

    def forward(self, slices: Tensor) -> Tensor:
        features, skips = slices, []
        for unit in self.down:
            features = unit(features)
            skips.append(features)
        skips.pop()
        for unit in self.up:
            features = unit(features, skips.pop())
        return self.output(features)
