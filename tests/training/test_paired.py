from contextlib import nullcontext
from functools import partial

import pytest
import torch
from torch import nn

from custom_transforms import ScaleHUd
from synthetic_ct.training import Loss, Paired


@pytest.mark.parametrize(("unbiased", "expected"), [(False, 0.693), (True, 1.0)])
def test_l1_learns_the_median_of_what_the_mr_cannot_tell_and_unbiased_its_mean(unbiased, expected):
    torch.manual_seed(0)
    method = Paired(
        generator=nn.Conv2d(1, 1, 1),
        losses=[Loss(name="paired", function=nn.L1Loss())],
        optimizer=partial(torch.optim.SGD, lr=0.03),
        ct_scale=ScaleHUd(),
        unbiased=unbiased,
    )
    uncovered = torch.zeros(1, 1, 64, 64)
    uncovered[..., :8] = 1
    batch = {"inputs": 0 * uncovered, "uncovered": uncovered, "lacks_ct": torch.zeros(1, 1, 1, 1, dtype=bool)}
    for _ in range(1200):
        method.step(batch | {"ct": torch.empty_like(uncovered).exponential_() + uncovered}, nullcontext())
    assert method.generator.bias.item() == pytest.approx(expected, abs=0.03)
