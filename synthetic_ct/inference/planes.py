"""Run a 2D network through a volume in several planes.

Any one plane loses the skull where that lies flat in it, and flickers from slice to slice.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from custom_transforms.geometry.axial import Axial
from custom_transforms.geometry.resampling import slabs
from synthetic_ct.data.network_input import NetworkInput

_SLICE_MM = 2.0  # between the slices of a plane; the other two planes see what lies between them
_REACH = (1, 1, 1)
#: Behind a cut, which no coronal slice reaches, the sagittal ones follow the outline best.
_WEIGHTS = {"axial": 1.0, "coronal": 1.0, "sagittal": 2.0}


def across_planes(
    seen: NetworkInput, planes: Sequence[str], infer: Callable[[NetworkInput], np.ndarray]
) -> Tensor:
    """The median of three planes' outputs, or a mean where fewer reach. Beyond its reach, each is 0."""
    if len(planes) == 1:
        return torch.from_numpy(infer(seen))
    seen = replace(seen, patches=replace(seen.patches, mirror=False))
    views = (seen.in_plane(plane, _SLICE_MM) for plane in planes)
    outputs = [
        Axial(infer(view), view.body.affine).turned(plane) for view, plane in zip(views, planes, strict=True)
    ]
    fused = torch.empty(len(outputs[0].voxels), *seen.body.shape)
    on_grid = (slabs(output, seen.body.affine, seen.body.shape, reach=_REACH) for output in outputs)
    for parts in zip(*on_grid, strict=True):
        fused[parts[0][0]] = _fused([slab for _, slab in parts], [_WEIGHTS[plane] for plane in planes])
    return fused


def _fused(parts: list[Tensor], weights: list[float]) -> Tensor:
    total, votes = torch.zeros_like(parts[0]), torch.zeros_like(parts[0][:1])
    for part, weight in zip(parts, weights, strict=True):
        total.add_(part, alpha=weight)
        votes.add_(part[-1:].sign().abs_(), alpha=weight)
    mean = total.div_(votes.clamp_(min=1))
    if len(parts) < len(_WEIGHTS):
        return mean
    first, second, third = parts
    median = torch.clamp(third, torch.minimum(first, second), torch.maximum(first, second))
    return mean.lerp_(median, votes.sub_(sum(weights) - 1).clamp_(min=0))
