"""Layers that give the same result as one of our networks' own, in fewer operations."""

from itertools import product

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from custom_networks import OutputConv
from custom_networks.residual_unet import ResidualUnit, UpUnit


def rewritten(layer: nn.Module) -> nn.Module:
    if type(layer) is UpUnit:
        return _SplitUpUnit(layer.unit)
    if type(layer) is OutputConv and (layer.stride, layer.dilation, layer.groups) == ((1, 1), (1, 1), 1):
        return _OutputProduct(layer) if is_zero_padded(layer) else layer
    return layer


def is_zero_padded(conv: nn.Conv2d | nn.ConvTranspose2d) -> bool:
    return conv.padding_mode == "zeros" and not isinstance(conv.padding, str)


class _SplitUpUnit(nn.Module):
    """Convolves the coarse features before they are upsampled, and never joins them to the skip."""

    def __init__(self, unit: ResidualUnit) -> None:
        super().__init__()
        first, *rest = unit.layers
        weight, shortcut = first.get_parameter("weight"), unit.shortcut
        split = [weight.shape[1] - len(weight), len(weight)]
        (coarse, fine), (coarse_shortcut, fine_shortcut) = (
            weight.split(split, 1),
            shortcut.weight.split(split, 1),
        )
        # Upsampling repeats each pixel 2 × 2 times, so the 3 × 3 taps that meet one pixel can be summed.
        summed = F.avg_pool2d(F.pad(coarse, (1, 1, 1, 1)), 2, stride=1, divisor_override=1)
        self.coarse = nn.ConvTranspose2d(split[0], split[1], 4, 2, padding=1, bias=False, device="meta")
        self.coarse.weight = nn.Parameter(summed.flip(2, 3).transpose(0, 1).contiguous(), False)
        self.fine = _conv(fine)
        self.coarse_shortcut, self.fine_shortcut = _conv(coarse_shortcut), _conv(fine_shortcut, shortcut.bias)
        self.rest = nn.Sequential(*rest)

    def forward(self, coarse: Tensor, skip: Tensor) -> Tensor:
        result = self.rest(self.coarse(coarse).add_(self.fine(skip))).add_(self.fine_shortcut(skip))
        blocks = result.unflatten(3, (-1, 2)).unflatten(2, (-1, 2))
        blocks.add_(self.coarse_shortcut(coarse)[:, :, :, None, :, None])
        return result


def _conv(weight: Tensor, bias: Tensor | None = None) -> nn.Conv2d:
    out_channels, in_channels, size, _ = weight.shape
    conv = nn.Conv2d(in_channels, out_channels, size, padding=size // 2, device="meta")
    conv.weight = nn.Parameter(weight.contiguous(memory_format=torch.channels_last), False)
    conv.bias = bias
    return conv


class _OutputProduct(nn.Module):
    """One matrix product for all taps. A convolution with so few outputs leaves the vector units idle."""

    def __init__(self, conv: OutputConv) -> None:
        super().__init__()
        self.kernel_size = conv.kernel_size
        self.padding = [int(size) for size in conv.padding[::-1] for _ in range(2)]
        self.matrix = conv.weight.permute(2, 3, 0, 1).flatten(0, 2).contiguous()
        self.bias = conv.bias

    def forward(self, features: Tensor) -> Tensor:
        with torch.autocast(features.device.type, enabled=False):
            # Image by image, so that its fp32 copy stays in the cache.
            taps = torch.stack([self.matrix @ image.flatten(1).float() for image in features])
        taps = F.pad(taps.view(len(taps), *self.kernel_size, -1, *features.shape[2:]), self.padding)
        rows, columns = (
            size - kernel + 1 for size, kernel in zip(taps.shape[4:], self.kernel_size, strict=True)
        )
        shifted = (
            taps[:, row, column, :, row : row + rows, column : column + columns]
            for row, column in product(*map(range, self.kernel_size))
        )
        return sum(shifted, taps.new_zeros(()) if self.bias is None else self.bias[:, None, None])
