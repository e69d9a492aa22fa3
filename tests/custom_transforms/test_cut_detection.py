import numpy as np
import pytest

from custom_transforms import TruncatePosteriord
from custom_transforms.geometry.axial import Axial
from custom_transforms.geometry.cut import find_cut
from custom_transforms.mr_body import mr_body
from synthetic_ct.io import read_mask, read_mr
from tests.helpers import axial, disc


def cut_of(mr):
    return find_cut(mr, mr_body(mr))


def head(noise):
    """80 mm in radius, with its back at row 179."""
    return 100.0 * disc(80) + np.random.default_rng(0).rayleigh(noise, (200, 200))


@pytest.mark.parametrize("noise", [0, 2], ids=["masked", "noisy"])
@pytest.mark.parametrize("rows", [200, 180], ids=["with room", "cropped to the skin"])
def test_a_complete_head_is_not_cut(noise, rows):
    assert not cut_of(axial(head(noise)[None, :rows])).slices.any()


@pytest.mark.parametrize("noise", [0, 2])
@pytest.mark.parametrize("depth_mm", [5, 25, 50])
def test_a_cropped_head_is_cut_at_its_last_row(noise, depth_mm):
    cut = cut_of(axial(head(noise)[None, : 180 - depth_mm]))
    assert cut.slices.all()
    assert (cut.last_rows == 179 - depth_mm).all()


@pytest.mark.parametrize("tilt_deg", [-28, 3, 12])
def test_a_tilted_cut_is_found_where_it_is(tilt_deg):
    rows, columns = np.indices((200, 200)) - 99.5
    tilt = np.radians(tilt_deg)
    cut = cut_of(axial((head(2) * (rows * np.cos(tilt) - columns * np.sin(tilt) < 65))[None]))
    assert cut.slices.all()
    assert cut.last_rows[0] == pytest.approx(99 + 65 / np.cos(tilt) + columns[0] * np.tan(tilt), abs=1.5)


def test_only_the_slices_that_reach_the_edge_are_cut():
    mr = np.stack([100.0 * disc(radius) + 1 for radius in (40, 55, 61, 80, 80, 80, 61, 40)])[:, :160]
    assert cut_of(axial(mr, (5, 1, 1))).slices.tolist() == [False] * 2 + [True] * 5 + [False]


def test_real_heads_are_cut_once_5_mm_is_gone_and_seldom_before(real_data):
    found = {0: 0, 5: 0, 12: 0}
    cases = sorted((real_data / "heads/train").iterdir())
    for case in cases:
        data = {"mr": read_mr(case / "mr.nii.gz"), "body": read_mask(case / "body.nii.gz")}
        for depth_mm in found:
            found[depth_mm] += cut_of(
                Axial.of(TruncatePosteriord(depth_mm=depth_mm)(data)["mr"])
            ).slices.any()
    assert found[0] <= 3  # the scalps of three do meet the edge of the scan
    assert found[5] == found[12] == len(cases)
