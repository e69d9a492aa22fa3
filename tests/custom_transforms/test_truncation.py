import numpy as np
import pytest
from monai.bundle import ConfigParser
from scipy.spatial.transform import Rotation

from custom_transforms import FindHeadd, RandTruncatePosteriord, TruncatePosteriord
from custom_transforms.ct_body import ct_body
from custom_transforms.geometry.axial import Axial
from synthetic_ct.io import read_ct
from tests.helpers import ORIENTATIONS, canonical, disc, image, stored_as, voxels


@pytest.fixture
def steps():
    """Three slices whose backs lie at rows 19, 16 and 9, with rows 2 mm apart."""
    body = np.zeros((3, 24, 5), bool)
    for plane, end in zip(body, (20, 17, 10), strict=True):
        plane[2:end, 1:3] = True
    mr = np.random.default_rng(0).uniform(1, 2, body.shape)
    return {"mr": image(mr, (3, 2, 1)), "body": image(body, (3, 2, 1))}


def rows_left(data):
    return (voxels(data["mr"]) != 0).any(axis=2).sum(axis=1).tolist()


def test_a_plane_counts_from_the_back_of_the_whole_head_and_spares_slices_that_it_misses(steps):
    assert rows_left(TruncatePosteriord(depth_mm=10)(steps)) == [15, 15, 24]


def test_per_slice_counts_from_the_back_of_each_slice(steps):
    assert rows_left(TruncatePosteriord(depth_mm=10, per_slice=True)(steps)) == [15, 12, 5]


def test_the_region_is_exactly_what_was_zeroed_and_the_input_is_left_alone(steps):
    cut = TruncatePosteriord(depth_mm=10)(steps)
    assert np.array_equal(voxels(cut["truncated_region"]), voxels(cut["mr"]) == 0)
    assert voxels(steps["mr"]).all()


def test_a_depth_of_zero_cuts_nothing(steps):
    assert rows_left(TruncatePosteriord(depth_mm=0)(steps)) == [24, 24, 24]


def test_slices_below_the_head_are_neither_cut_nor_measured_from(steps):
    assert rows_left(TruncatePosteriord(depth_mm=10)(FindHeadd(head_above_mm=1)(steps))) == [24, 12, 24]


@pytest.mark.parametrize(
    "build",
    [
        lambda: TruncatePosteriord(depth_mm=9),
        lambda: TruncatePosteriord(depth_mm=9, per_slice=True),
        lambda: RandTruncatePosteriord().set_random_state(1),
        lambda: RandTruncatePosteriord(plane_prob=1, max_tilt_deg=30).set_random_state(1),
    ],
)
def test_the_same_anatomy_goes_in_all_48_orientations(steps, build):
    expected, expected_affine = canonical(build()(steps)["mr"])
    assert (expected == 0).any()
    for orientation in ORIENTATIONS:
        stored = {key: stored_as(value, orientation) for key, value in steps.items()}
        cut = build()(stored)["mr"]
        assert cut.shape == stored["mr"].shape
        assert np.array_equal(canonical(cut)[0], expected)
        assert np.allclose(canonical(cut)[1], expected_affine)


def test_on_an_oblique_grid_the_cut_is_still_a_coronal_plane():
    affine = image(np.zeros((1, 1, 1))).affine.numpy()
    affine[:3, :3] = Rotation.from_euler("zx", [25, 15], degrees=True).as_matrix() @ affine[:3, :3]
    ras = np.einsum("ij,jzyx->izyx", affine[:3, :3], np.indices((50, 50, 50)) - 24.5)
    ball = Axial((np.linalg.norm(ras, axis=0) <= 20)[None], affine).image()
    left = voxels(TruncatePosteriord(depth_mm=8)({"mr": ball, "body": ball})["mr"])
    assert ras[1][left].min() == pytest.approx(-12, abs=0.6)


def test_random_depths_fill_their_range_and_are_drawn_afresh_for_each_slice_and_call():
    body = image(np.ones((300, 40, 2)))
    transform = RandTruncatePosteriord().set_random_state(0)
    first, second = (40 - np.array(rows_left(transform({"mr": body, "body": body}))) for _ in range(2))
    assert set(first) == set(range(5, 26))
    assert (first != second).mean() > 0.8


def test_a_random_plane_has_one_depth_and_prob_leaves_some_images_whole():
    body = image(np.ones((4, 40, 2)))
    transform = RandTruncatePosteriord(plane_prob=1, prob=0.5).set_random_state(0)
    draws = [rows_left(transform({"mr": body, "body": body})) for _ in range(60)]
    assert all(len(set(rows)) == 1 for rows in draws)
    assert 20 < draws.count([40] * 4) < 40


@pytest.mark.parametrize(
    ("radii_mm", "expected_mm"),
    [
        ([130, 120, 55, 55, 55, 75, 90, 90, 60], 45),
        ([55, 55, 75, 90, 60], 15),
        ([80, 85, 90, 60, 20], -np.inf),
    ],
    ids=["shoulders", "neck only", "no neck"],
)
def test_the_head_starts_where_the_jaw_widens_the_neck(radii_mm, expected_mm):
    body = image(np.stack([disc(radius / 2) for radius in radii_mm]), (10, 2, 2))
    assert FindHeadd()({"body": body})["head_above_mm"] == expected_mm


def test_the_head_of_a_real_thick_neck_starts_near_the_mandible(real_data):
    ct = Axial.of(read_ct(real_data / "scans/visible_head/ct.nii.gz"))
    body = Axial(ct_body(ct)[None], ct.affine).image()
    # The chin's lowest bone is at about 1050 mm in this CT.
    assert FindHeadd()({"body": body})["head_above_mm"] == pytest.approx(1050, abs=15)


def test_it_works_from_anyones_config(steps):
    config = {"cut": {"_target_": "custom_transforms.TruncatePosteriord", "keys": "mr", "depth_mm": 10}}
    assert rows_left(ConfigParser(config).get_parsed_content("cut")(steps)) == [15, 15, 24]


@pytest.mark.parametrize("depth_mm", [-1, "10", 500])
def test_a_bad_depth_is_quoted(depth_mm):
    with pytest.raises(ValueError, match=f"depth_mm .* not {depth_mm!r}"):
        TruncatePosteriord(depth_mm=depth_mm)
