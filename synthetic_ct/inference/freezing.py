"""Rewrite a trained network for inference: fewer passes over memory, and no bias from rounding."""

import copy
from itertools import pairwise, product
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_eval

_ERRORS_AVERAGE_OUT = 10**6  # in a layer with this many weights


def frozen_copy(network: nn.Module, device: torch.device, dtype: torch.dtype) -> nn.Module:
    """A copy with batch norms folded away and plain convolutions in ``dtype``. It cannot be trained."""
    network = copy.deepcopy(network).eval().requires_grad_(False)
    network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    for block in [module for module in network.modules() if type(module) is nn.Sequential]:
        for index, (conv, norm) in enumerate(pairwise(list(block))):
            if _is_plain_conv(conv) and isinstance(norm, nn.BatchNorm2d) and norm.track_running_stats:
                transpose = isinstance(conv, nn.ConvTranspose2d)
                block[index] = fuse_conv_bn_eval(conv, norm, transpose)  # type: ignore[type-var]
                block[index + 1] = nn.Identity()
    use_onednn = device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
    for parent in list(network.modules()):
        for name, conv in parent.named_children():
            if type(conv) is nn.Conv2d and _is_plain_conv(conv) and use_onednn:
                setattr(parent, name, _PackedConv(conv, dtype))
            elif _is_plain_conv(conv) and dtype != torch.float32:
                setattr(parent, name, _ConvThenBias(conv, dtype))
    return network


def _is_plain_conv(layer: Any) -> bool:
    is_conv = type(layer) in (nn.Conv2d, nn.ConvTranspose2d)
    return is_conv and layer.padding_mode == "zeros" and not isinstance(layer.padding, str)


def _rounded(weight: Tensor, dtype: torch.dtype) -> Tensor:
    """Round a kernel, carrying each tap's error to the next, so that even tissue gets the same response."""
    rounded = weight.to(dtype)
    if dtype != weight.dtype and weight.numel() < _ERRORS_AVERAGE_OUT:
        error = torch.zeros_like(weight[..., 0, 0])
        for row, column in product(*map(range, weight.shape[2:])):
            error += weight[..., row, column]
            rounded[..., row, column] = error
            error -= rounded[..., row, column]
    return rounded


# Both keep the bias in fp32. Rounded to bf16, it would shift every voxel the same way, by about 1 HU.


class _PackedConv(nn.Module):
    """A convolution whose weights are already in oneDNN's own layout."""

    def __init__(self, conv: nn.Conv2d, dtype: torch.dtype) -> None:
        super().__init__()
        self.geometry = (conv.padding, conv.stride, conv.dilation, conv.groups)
        self.packed = torch.ops.mkldnn._reorder_convolution_weight(
            _rounded(conv.weight, dtype), *self.geometry
        )
        self.bias = conv.bias

    def forward(self, features: Tensor) -> Tensor:
        features = features.to(self.packed.dtype, memory_format=torch.channels_last)
        return torch.ops.mkldnn._convolution_pointwise(
            features, self.packed, self.bias, *self.geometry, "none", [], ""
        )


class _ConvThenBias(nn.Module):
    def __init__(self, conv: Any, dtype: torch.dtype) -> None:
        super().__init__()
        self.bias = conv.bias
        conv.register_parameter("bias", None)
        conv.weight.data = _rounded(conv.weight, dtype)
        self.conv = conv

    def forward(self, features: Tensor) -> Tensor:
        features = self.conv(features)
        return features.add_(self.bias[:, None, None]) if isinstance(self.bias, Tensor) else features
