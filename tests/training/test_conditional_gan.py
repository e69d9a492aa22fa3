import math
from contextlib import nullcontext
from functools import partial

import pytest
import torch
from torch import nn

from custom_transforms import ScaleHUd
from synthetic_ct.configs import open_workflow
from synthetic_ct.training import ConditionalGAN, ConvMuon, LevelCrossEntropy


def test_the_discriminator_judges_patches_of_70_by_70():
    discriminator = open_workflow(
        "cgan_abdomen_ssct", ["train"], widths=[4, 4]
    ).trainer.method.discriminator.eval()
    pair = torch.rand(1, 2, 256, 256, requires_grad=True)
    discriminator(pair)[-1][0, 0, 15, 15].backward()
    assert [(channel != 0).any(dim=axis).sum() for channel in pair.grad[0] for axis in (0, 1)] == [70] * 4


def test_the_generator_descends_cross_entropy_plus_100_times_l1():
    generator, discriminator = nn.Conv2d(1, 1, 1, bias=False), nn.Conv2d(2, 1, 1, bias=False)
    generator.weight.data.fill_(2)
    discriminator.weight.data = torch.tensor([-1.0, 0.5]).view(
        1, 2, 1, 1
    )  # it scores the MR with the sCT as 0
    optimizer = partial(torch.optim.SGD, lr=0.01)
    method = ConditionalGAN(
        generator=generator,
        discriminator=discriminator,
        losses=open_workflow("cgan_abdomen_ssct", ["train", "continuous"]).parser.get_parsed_content(
            "losses"
        ),
        ct_scale=ScaleHUd(),
        optimizer=optimizer,
    )
    batch = {
        key: torch.full((1, 1, 1, 1), value)
        for key, value in {"inputs": 1.0, "ct": 6.0, "uncovered": 0.0}.items()
    }
    losses = {name: loss.item() for name, loss in method.step(batch, nullcontext()).items()}
    judged = (math.log(1 + math.exp(-2)) + math.log(2)) / 2
    assert losses == pytest.approx({"paired": 4, "adversarial": math.log(2), "discriminator": judged})
    assert generator.weight.item() == pytest.approx(2 + 0.01 * (100 + 0.5 * 0.5))


def test_a_levels_weight_counts_its_voxels_more():
    logits = torch.tensor([[0.0, 0.0], [0.0, math.log(3)]]).view(1, 2, 1, 2)
    loss = LevelCrossEntropy([1, 3])(logits, torch.tensor([0.0, 1.0]).view(1, 1, 1, 2))
    assert loss.item() == pytest.approx((math.log(2) + 3 * math.log(4 / 3)) / 4)


def test_muon_steps_evenly_along_strong_and_weak_directions_of_the_gradient():
    conv = nn.Conv2d(8, 8, 3, bias=False)
    before = conv.weight.detach().clone()
    conv.weight.grad = torch.randn_like(before) * torch.logspace(0, -1.5, 8).view(8, 1, 1, 1)
    gradient = conv.weight.grad.clone()
    ConvMuon([*conv.parameters(), nn.Parameter(torch.zeros(1))], lr=1).step()
    step = (conv.weight.detach() - before).flatten(1)
    assert torch.linalg.cond(step) < 2 < 20 < torch.linalg.cond(gradient.flatten(1))
    assert (step * gradient.flatten(1)).sum() < 0
