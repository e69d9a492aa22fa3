import pytest
import torch
from torch.nn import functional as F

from custom_networks import Pix2PixUNet
from synthetic_ct.model import Runtime


def test_a_slice_narrows_to_one_pixel_of_512_channels_through_54_million_weights():
    with torch.no_grad():
        network, shapes = Pix2PixUNet(), []
        for block in network.encoder:
            block.register_forward_hook(lambda _, __, output: shapes.append(tuple(output.shape[1:])))
        assert network(torch.zeros(1, 1, 256, 256)).shape == (1, 1, 256, 256)
    assert len(shapes) == 8
    assert shapes[-1] == (512, 1, 1)
    assert sum(weight.numel() for weight in network.parameters()) == pytest.approx(54.4e6, rel=0.005)


def test_the_last_step_is_a_transposed_convolution_and_a_sigmoid():
    network, seen = Pix2PixUNet(widths=(3, 4)).eval(), []
    kernel = torch.randn(6, 1, 4, 4)
    for phase, (row, column) in enumerate([(0, 0), (0, 1), (1, 0), (1, 1)]):
        network.output.weight.data[phase] = kernel[:, 0, row::2, column::2].flip(1, 2)
    network.output.register_forward_pre_hook(lambda _, inputs: seen.extend(inputs))
    output = network(torch.rand(1, 1, 8, 8))
    torch.testing.assert_close(output, F.conv_transpose2d(seen[0], kernel, stride=2, padding=1).sigmoid())


def test_dropout_is_on_in_training_and_off_in_the_frozen_copy():
    network, slices = Pix2PixUNet(widths=(4, 8, 8, 8)), torch.rand(2, 1, 32, 32)
    assert not torch.equal(network(slices), network(slices))
    frozen = Runtime(precision="fp32").frozen(network)
    torch.testing.assert_close(frozen(slices), network.eval()(slices))
    torch.testing.assert_close(torch.jit.script(network)(slices), network(slices))
