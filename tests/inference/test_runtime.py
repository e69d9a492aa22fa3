import pytest
import torch
from torch import nn

from custom_networks import CompactUNet, Pix2PixUNet, ResidualUNet
from synthetic_ct.inference import Runtime

NETWORKS = {
    "compact": lambda: CompactUNet(in_channels=2, out_channels=3, widths=(8, 16)),
    "pix2pix": lambda: Pix2PixUNet(in_channels=2, out_channels=3, widths=(8, 16, 16)),
    "residual": lambda: ResidualUNet(in_channels=2, widths=(8, 16, 24)),
}


@pytest.mark.parametrize("name", NETWORKS)
def test_a_frozen_network_gives_the_originals_output_at_any_size_and_leaves_it_alone(name):
    torch.manual_seed(0)
    network = NETWORKS[name]()
    network(torch.rand(4, 2, 32, 32))  # moves the batch norms off their start
    weights = {key: value.clone() for key, value in network.eval().state_dict().items()}
    frozen = Runtime(precision="fp32").frozen(network)
    for shape in ((2, 2, 32, 48), (1, 2, 64, 16)):
        slices = torch.rand(shape)
        torch.testing.assert_close(frozen(slices), network(slices), atol=1e-4, rtol=0)
    torch.testing.assert_close(dict(network.state_dict()), weights, atol=0, rtol=0)


def test_auto_keeps_a_network_without_an_fp32_output_layer_in_fp32():
    assert Runtime().precision(nn.Conv2d(1, 1, 1)) == "fp32"
