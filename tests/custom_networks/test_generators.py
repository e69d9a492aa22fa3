import pytest
import torch
from torch import nn

from custom_networks import CompactUNet, ResidualUNet
from custom_networks.residual_unet import InstanceNorm, ResidualUnit
from synthetic_ct.training import ConvMuon

SMALL = [lambda: ResidualUNet(widths=(4, 8)), lambda: CompactUNet(widths=(4, 8))]


def test_the_residual_unet_has_nine_units_and_downsamples_by_stride():
    units = [module for module in ResidualUNet().modules() if isinstance(module, ResidualUnit)]
    firsts = [unit.layers[0] for unit in units]
    assert [conv.out_channels for conv in firsts] == [32, 64, 128, 256, 512, 256, 128, 64, 32]
    assert [conv.stride[0] for conv in firsts] == [1, 2, 2, 2, 2, 1, 1, 1, 1]


def test_our_instance_norm_is_torchs_in_value_and_gradient():
    features = torch.randn(3, 4, 6, 5, requires_grad=True)
    ours, torchs = InstanceNorm(4).eval()(features), nn.InstanceNorm2d(4)(features)
    torch.testing.assert_close(ours, torchs)
    torch.testing.assert_close(*(torch.autograd.grad(out.pow(3).sum(), features) for out in (ours, torchs)))


@pytest.mark.parametrize("build", SMALL)
def test_output_has_more_precision_than_bf16_under_autocast(build):
    with torch.autocast("cpu", torch.bfloat16):
        output = build()(torch.rand(2, 1, 16, 16))
    assert (output != output.bfloat16().float()).float().mean() > 0.5


@pytest.mark.parametrize("build", SMALL)
def test_torchscript_gives_the_same_output(build):
    network, slices = build().eval(), torch.rand(2, 1, 16, 16)
    torch.testing.assert_close(torch.jit.script(network)(slices), network(slices))


def test_channels_that_were_blank_in_training_change_nothing_in_use():
    network, slices = CompactUNet(in_channels=3, widths=(8, 16)), torch.rand(2, 3, 16, 16)
    blank = slices * torch.tensor([1, 0, 0]).view(3, 1, 1)
    optimizer = ConvMuon(network.parameters(), lr=0.1)
    network(blank).mean().backward()
    optimizer.step()
    assert torch.equal(network(slices), network(blank))
