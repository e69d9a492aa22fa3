import pytest
import torch

from custom_transforms import SimplifyCTd

BOUNDARIES = {
    -3000: -1024, -910.01: -1024, -910: -800, -800.01: -800, -800: -600, -600.01: -600,
    -600: 0, 149.99: 0, 150: 200, 400: 200, 400.01: 600, 3071: 600,
}  # fmt: skip


def test_each_boundary_falls_as_the_paper_says():
    assert SimplifyCTd().simplified_hu(torch.tensor(list(BOUNDARIES))).tolist() == list(BOUNDARIES.values())


def test_thresholds_and_levels_are_settings():
    levels = SimplifyCTd(thresholds_hu=[-500, 100], levels_hu=[-1024, 10, 700])
    assert levels({"ct": torch.tensor([-501, -500, 101])})["ct"].tolist() == [0, 1, 2]
    assert levels.to_hu(torch.tensor([[0.0, 1, 0], [0, 2, -1], [0, 0, 3]])).tolist() == [[-1024, 10, 700]]


@pytest.mark.parametrize("settings", [{"thresholds_hu": [0, -1, 2, 3, 4]}, {"levels_hu": [-1024, 0]}])
def test_levels_that_do_not_fit_their_thresholds_are_refused(settings):
    with pytest.raises(ValueError, match=next(iter(settings))):
        SimplifyCTd(**settings)


def test_a_discriminator_sees_hard_levels_and_its_gradient_reaches_the_logits():
    levels, logits = SimplifyCTd(), torch.tensor([0.0, 0, 0, 1, 0.5, 0]).view(1, 6, 1, 1).requires_grad_()
    picture = levels.picture(logits)
    assert picture == levels.picture(torch.full((1, 1, 1, 1), 3.0))
    picture.sum().backward()
    assert logits.grad[0, 5] > 0 > logits.grad[0, 0]
