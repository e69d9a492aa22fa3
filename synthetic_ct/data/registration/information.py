import torch
from torch import Tensor


def mutual_information(first: Tensor, second: Tensor, *, bins: int) -> Tensor:
    """In nats, between paired values from 0 to 1. It is differentiable in both.

    Each value is shared between its two nearest bins. MONAI's loss weighs it in every bin, and takes half
    the time of a registration.

    >>> coin = torch.tensor([0.0, 1.0])
    >>> round(float(mutual_information(coin, 1 - coin, bins=4)), 3)
    0.693
    """
    (rows, row_shares), (columns, column_shares) = _nearest_bins(first, bins), _nearest_bins(second, bins)
    cells, shares = rows[:, None] * bins + columns, row_shares[:, None] * column_shares
    joint = torch.zeros(bins**2).scatter_add(0, cells.flatten(), shares.flatten()).view(bins, bins) / len(
        first
    )
    apart = joint.sum(dim=1).outer(joint.sum(dim=0))
    return (joint * ((joint + 1e-7) / (apart + 1e-7)).log()).sum()


def _nearest_bins(values: Tensor, bins: int) -> tuple[Tensor, Tensor]:
    positions = values.float().clamp(0, 1) * (bins - 1)
    lower = positions.detach().long().clamp(max=bins - 2)
    upper_share = positions - lower
    return torch.stack([lower, lower + 1]), torch.stack([1 - upper_share, upper_share])
