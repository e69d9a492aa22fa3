from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from synthetic_ct.data.slices import Batch

MakeOptimizer = Callable[[Iterable[nn.Parameter]], Optimizer]
Losses = dict[str, Tensor]


class Method(nn.Module, ABC):
    """A way to train ``generator``, the MR-to-CT network: its other networks, its losses and one step."""

    generator: nn.Module
    optimizers: list[Optimizer]

    @abstractmethod
    def step(self, batch: Batch, autocast: AbstractContextManager) -> Losses:
        """Update the weights from one batch, running the networks under ``autocast``."""


def with_contour(image: Tensor, contour: Tensor | None) -> Tensor:
    return image if contour is None else torch.cat([image, contour], dim=1)


def where_covered(output: Tensor, batch: Batch) -> Tensor:
    """The same output, with no gradient from the voxels that only one of the scans covers."""
    return torch.where(batch["uncovered"] > 0, output.detach(), output)


def descend(optimizer: Optimizer, loss: Tensor) -> None:
    """Take a step on ``loss``, working out gradients for this optimiser's weights alone."""
    optimizer.zero_grad()
    loss.backward(inputs=[weight for group in optimizer.param_groups for weight in group["params"]])
    optimizer.step()


def verdict(discriminator: nn.Module, images: Tensor) -> Tensor:
    """A discriminator's scores. MONAI's ``PatchDiscriminator`` returns the output of every layer."""
    scores = discriminator(images)
    return (scores[-1] if isinstance(scores, list) else scores).float()
