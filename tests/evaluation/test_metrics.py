import math

import numpy as np
import pytest
import torch
from monai.metrics import compute_average_surface_distance

from custom_transforms.ct_body import outline_of
from synthetic_ct.evaluation import metrics
from synthetic_ct.evaluation.comparison import Comparison
from tests.helpers import axial, disc


def test_errors_are_ct_minus_sct_within_the_mask():
    ct, sct, mask = np.array([10, 0, 999]), np.array([0, 30, 0]), np.array([True, True, False])
    assert metrics.mean_error_hu(ct, sct, mask) == -10
    assert metrics.mean_absolute_error_hu(ct, sct, mask) == 20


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

    def grid(voxels):
        return axial(voxels, (1, 2, 1))

    return Comparison.of(
        mr=grid(rows * 1.0),
        sct=grid(np.where(rows < sct_rows, 0, -1024)[:, :sct_grid_rows]),
        ct=grid(np.where(rows < true_rows, 0, -1024)),
        outline=grid(rows < true_rows),
        region=grid(rows >= 10),
    ).scores()


@pytest.mark.parametrize("sct_grid_rows", [30, 17])
def test_scores_in_the_cut_region_ignore_the_cut_face_and_count_what_the_sct_leaves_out(sct_grid_rows):
    assert slab_scores(20, 16, sct_grid_rows) == pytest.approx(
        {
            "mae_hu": 1024 * 4 / 20,
            "me_hu": 1024 * 4 / 20,
            "bone_dice": math.nan,
            "truncated_mae_hu": 1024 * 4 / 10,
            "truncated_dice": 2 * 6 / (10 + 6),
            "truncated_msd_mm": 4 * 2,
        },
        nan_ok=True,
    )


def test_restoring_nothing_has_no_overlap_and_no_surface():
    scores = slab_scores(20, 10)
    assert scores["truncated_dice"] == 0
    assert math.isnan(scores["truncated_msd_mm"])


def test_scores_of_an_empty_region_are_undefined():
    assert all(math.isnan(score) for name, score in slab_scores(8, 8).items() if name.startswith("truncated"))
