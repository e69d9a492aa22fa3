"""The baseline: a published network in torch's own layers, in eager fp32, with none of our tuning."""

import logging
import multiprocessing
from collections.abc import Callable
from typing import Any, TypeVar

from torch import nn

from custom_networks import OutputConv, Pix2PixUNet
from custom_networks.residual_unet import InstanceNorm

T = TypeVar("T")


def as_stock(module: nn.Module) -> nn.Module:
    """Put torch's instance norm and pix2pix's last transposed convolution back, in place."""
    for layer in list(module.modules()):
        if isinstance(layer, InstanceNorm):
            layer.__class__ = nn.InstanceNorm2d
        if isinstance(layer, Pix2PixUNet) and isinstance(layer.output, OutputConv):
            last = nn.ConvTranspose2d(layer.output.in_channels, layer.out_channels, 4, stride=2)
            layer.output = nn.Sequential(last, nn.PixelUnshuffle(2))  # the network shuffles it back
    return module


def in_stock_process(work: Callable[..., T], **arguments: Any) -> T:
    """Our commands tune the memory allocator of their whole process, so the baseline gets another."""
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(_untuned, (work, arguments))


def _untuned(work: Callable[..., T], arguments: dict[str, Any]) -> T:
    logging.disable(logging.INFO)
    return work(**arguments)
