"""Generators that map a batch of axial slices, (batch, channel, row, column), to another."""

from custom_networks.compact_unet import CompactUNet
from custom_networks.output_conv import OutputConv
from custom_networks.pix2pix_unet import Pix2PixUNet
from custom_networks.residual_unet import ResidualUNet

__all__ = ["CompactUNet", "OutputConv", "Pix2PixUNet", "ResidualUNet"]
