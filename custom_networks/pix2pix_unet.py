from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from custom_networks.output_conv import OutputConv

_DROPOUT_STEPS = 3  # the innermost steps of the decoder


class Pix2PixUNet(nn.Module):
    """The abdomen paper's U-Net. Eight widths halve a 256 × 256 slice down to 1 × 1 × 512.

    One output channel passes through a sigmoid; several are logits. Rows and columns must be multiples
    of ``2 ** len(widths)``.

    >>> Pix2PixUNet(out_channels=6, widths=(4, 8, 8))(torch.zeros(2, 1, 8, 16)).shape
    torch.Size([2, 6, 8, 16])
    """

    def __init__(
        self,
        *,
        in_channels: int = 1,
        out_channels: int = 1,
        widths: Sequence[int] = (64, 128, 256, 512, 512, 512, 512, 512),
        dropout: float = 0.5,
    ) -> None:
        super().__init__()
        if len(widths) < 2:
            raise ValueError(f"widths needs at least two levels, not {widths!r}")
        self.in_channels = in_channels
        self.out_channels = out_channels
        self.widths = list(widths)
        self.dropout = dropout

        self.encoder = nn.ModuleList()
        for level, (fine, coarse) in enumerate(zip([in_channels, *widths], widths, strict=False)):
            has_norm = 0 < level < len(widths) - 1  # as in pix2pix: one pixel has no statistics
            self.encoder.append(
                nn.Sequential(
                    nn.Conv2d(fine, coarse, 4, stride=2, padding=1, bias=not has_norm),
                    nn.BatchNorm2d(coarse) if has_norm else nn.Identity(),
                    nn.LeakyReLU(0.2, inplace=True),
                )
            )
        self.decoder = nn.ModuleList()
        channels = widths[-1]
        for step, width in enumerate(widths[-2::-1]):
            self.decoder.append(
                nn.Sequential(
                    nn.ConvTranspose2d(channels, width, 4, stride=2, padding=1, bias=False),
                    nn.BatchNorm2d(width),
                    nn.Dropout(dropout) if step < _DROPOUT_STEPS else nn.Identity(),
                    nn.ReLU(inplace=True),
                )
            )
            channels = 2 * width
        # With the pixel shuffle below, this is the last 4 × 4 transposed convolution, but faster.
        self.output = OutputConv(channels, 4 * out_channels, 2, padding=1)

    def forward(self, slices: Tensor) -> Tensor:
        features, skips = slices, torch.jit.annotate(list[Tensor], [])
        for block in self.encoder:
            features = block(features)
            skips.append(features)
        skips.pop()
        for step in self.decoder:
            features = torch.cat([step(features), skips.pop()], dim=1)
        output = F.pixel_shuffle(self.output(features), 2)[:, :, 1:-1, 1:-1]
        return output.sigmoid() if self.out_channels == 1 else output
