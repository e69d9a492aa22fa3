import math

import numpy as np
import pytest
import torch
from monai.metrics import compute_average_surface_distance
from skimage.metrics import peak_signal_noise_ratio, structural_similarity

from custom_transforms import SimplifyCTd
from custom_transforms.ct_body import outline_of
from synthetic_ct.evaluation import metrics
from synthetic_ct.evaluation.challenge import challenge_scores
from synthetic_ct.evaluation.comparison import Comparison
from synthetic_ct.evaluation.report.radiographs import projection
from tests.helpers import axial, disc, image


def compared(ct, sct, outline, spacing_mm=(1, 2, 1), levels=None, **more):
    images = {"mr": ct * 1.0, "ct": ct, "outline": outline, "uncovered": np.zeros_like(outline)} | more
    pair = {key: image(np.array(voxels), spacing_mm) for key, voxels in images.items()}
    pair |= {"name": "a", "truncation_mm": 10, "neck_mm": -np.inf, "cut_rows": np.full((len(ct), 1), np.nan)}
    return Comparison.of(pair, axial(sct, spacing_mm), levels=levels).scores()


def test_errors_are_ct_minus_sct_by_tissue_within_what_both_scans_cover():
    ct = np.array([[[-401, -400, 200, 201, 900, 0, -1024]]])
    sct = np.array([[[-501, -380, 240, 101, 600, 3000, 0]]])
    scores = compared(ct, sct, ct > -1024, spacing_mm=(5, 4, 3), uncovered=ct == 0)
    expected = {
        "me_hu": (100 - 20 - 40 + 100 + 300) / 5,
        "mae_hu": (100 + 20 + 40 + 100 + 300) / 5,
        "air_mae_hu": 100,
        "soft_tissue_mae_hu": 30,
        "bone_mae_hu": 200,
        "bone_dice": 2 * 1 / (2 + 2),
        "invented_ml": 5 * 4 * 3 / 1000,
    }
    assert {name: scores[name] for name in expected} == pytest.approx(expected)


def test_six_levels_are_scored_against_the_simplified_and_the_real_ct():
    ct, sct = np.array([[[40, 160, 900]]]), np.array([[[0, 200, 200]]])
    scores = compared(ct, sct, ct > 0, levels=SimplifyCTd())
    assert (scores["mae_hu"], scores["real_mae_hu"], scores["bone_dice"]) == pytest.approx(
        (400 / 3, 780 / 3, 1)
    )


@pytest.mark.parametrize("slices", [1, 12])
def test_psnr_and_ssim_match_scikit_image(slices):
    rng = np.random.default_rng(0)
    ct = rng.normal(0, 300, (slices, 40, 40)) + 3000 * disc(6, size=40)
    sct = ct + rng.normal(20, 200, ct.shape)
    mask = np.broadcast_to(disc(16, size=40, centre=(12, 20)), ct.shape).copy()
    first, second = (np.where(mask, each.clip(-1024, 3071), -1024).squeeze() + 1024 for each in (ct, sct))
    _, ssim_map = structural_similarity(first, second, data_range=4095, full=True)
    assert metrics.ssim(ct, sct, mask) == pytest.approx(ssim_map[mask.squeeze()].mean(), abs=1e-5)
    expected = peak_signal_noise_ratio(first[mask.squeeze()], second[mask.squeeze()], data_range=4095)
    assert metrics.psnr_db(ct[mask], sct[mask]) == pytest.approx(expected)


def test_the_outline_is_above_minus_400_with_holes_filled():
    sct = np.where(disc(50) & ~disc(20), -399, -400)[None]
    assert np.array_equal(outline_of(sct)[0], disc(50))


def test_surface_distance_matches_monai_on_anisotropic_voxels():
    grid = np.indices((20, 30, 30)).T
    first, second = (
        np.linalg.norm((grid - centre) / radii, axis=-1).T < 1
        for centre, radii in [(12, (5, 9, 8)), (11, (6, 7, 9))]
    )
    tensors = [torch.from_numpy(mask.copy())[None, None] for mask in (first, second)]
    expected = compute_average_surface_distance(*tensors, symmetric=True, spacing=(3, 1, 2)).item()
    found = metrics.mean_surface_distance_mm(first, second, np.ones_like(first), np.diag([3, 1, 2, 1]))
    assert found == pytest.approx(expected, rel=1e-5)


def slab_scores(true_rows, sct_rows, sct_grid_rows=30):
    """A slab that spans the image from side to side, is cut after row 10, and has rows 2 mm apart."""
    rows = np.broadcast_to(np.arange(30)[:, None], (1, 30, 8))
    sct = np.where(rows < sct_rows, 0, -1024)[:, :sct_grid_rows]
    return compared(np.where(rows < true_rows, 0, -1024), sct, rows < true_rows, truncated_region=rows >= 10)


@pytest.mark.parametrize("sct_grid_rows", [30, 17])
def test_scores_in_the_cut_region_ignore_the_cut_face_and_count_what_the_sct_leaves_out(sct_grid_rows):
    scores = slab_scores(20, 16, sct_grid_rows)
    expected = {
        "mae_hu": 1024 * 4 / 20,
        "truncated_mae_hu": 1024 * 4 / 10,
        "truncated_dice": 2 * 6 / (10 + 6),
        "truncated_msd_mm": 4 * 2,
    }
    assert {name: scores[name] for name in expected} == pytest.approx(expected)


def test_restoring_nothing_has_no_overlap_and_no_surface():
    scores = slab_scores(20, 10)
    assert scores["truncated_dice"] == 0
    assert math.isnan(scores["truncated_msd_mm"])


def test_scores_of_empty_regions_are_undefined():
    undefined = {name for name, score in slab_scores(8, 8).items() if math.isnan(score)}
    assert undefined == {
        "truncated_mae_hu",
        "truncated_dice",
        "truncated_msd_mm",
        "bone_dice",
        "bone_mae_hu",
        "air_mae_hu",
        "bone_me_hu",
        "air_me_hu",
    }


def test_a_slope_is_smooth_and_a_comb_is_as_rough_as_its_teeth():
    slope, everywhere = np.arange(8.0)[:, None] * [3, 5], np.ones((8, 2), bool)
    assert metrics.roughness(slope, everywhere) == 0
    assert metrics.roughness(slope + 4 * (np.arange(8) % 2)[:, None], everywhere) == 4


def test_the_mask_scores_are_those_of_synthrad2025():
    """The figures are from the steps of its ``image_metrics.py``, in float64 with scipy's filters."""
    z, y, x = np.indices((30, 104, 101))
    ct = 900 * np.sin(z / 5) * np.cos(y / 7) + 2500 * (np.abs(x - 40) < 4)
    sct = 0.8 * np.roll(ct, 2, axis=2) + 150 * np.sin(x * y / 9)
    scores = challenge_scores(ct, sct, np.hypot(y - 50, x - 52) < 45)
    found = [scores[f"mask_{name}"] for name in ("mae_hu", "psnr_db", "ms_ssim")]
    assert found == pytest.approx([258.91266, 17.185719, 0.858044], rel=1e-5)


def test_a_radiograph_sums_water_along_its_rays_with_the_head_upwards():
    hu = np.full((3, 10, 2), -1000)
    hu[-1, :5, 0] = 0
    assert projection(hu, axis=1, step_mm=2).tolist() == [[10, 0], [0, 0], [0, 0]]


def test_a_missed_plate_of_bone_makes_all_behind_it_too_shallow():
    water = np.zeros((1, 10, 10))
    ct = water.copy()
    ct[:, 0] = 1000  # 2 mm of it, and 0.55 denser
    from_front, from_back = 1.1 * 9.5 / 10, 1.1 * 0.5 / 10
    from_each_side = 0.55 * 5 / 10
    expected = (from_front + from_back + 2 * from_each_side) / 4
    scores = compared(ct, water, water == 0)
    assert (scores["depth_me_mm"], scores["depth_mae_mm"]) == pytest.approx((expected, expected))
    assert compared(water, ct, water == 0)["depth_me_mm"] == pytest.approx(-expected)
