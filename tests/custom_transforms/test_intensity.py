import numpy as np
import pytest
import torch

from custom_transforms import PercentileMRd, RandMRContrastd, RandPosed, RandSetupErrord, ScaleHUd, ZScoreMRd
from tests.helpers import disc, image, voxels


def test_z_scores_use_the_body_of_the_first_key_alone():
    data = {
        "mr": image([[[999.0, 10, 30, 0]]]),
        "mr_body": image([[[False, True, True, False]]]),
        "whole": image([[[999.0, 10, 30, 500]]]),
        "whole_body": image([[[False, True, True, True]]]),
    }
    data = ZScoreMRd(keys=["mr", "whole"], top=8)(data)  # mean 20, deviation 10, so the result is z + 3
    assert voxels(data["mr"]).ravel() == pytest.approx([0, 2, 4, 0])
    assert voxels(data["whole"]).ravel() == pytest.approx([0, 2, 4, 8])


def test_the_percentile_of_the_body_becomes_one():
    mr = np.arange(202.0).reshape(1, 1, -1)
    scaled = voxels(PercentileMRd()({"mr": image(mr), "mr_body": image(mr < 201)})["mr"]).ravel()
    assert scaled[[0, 100, 199, 200, 201]] == pytest.approx([0, 100 / 199, 1, 1, 0])


def test_a_margin_keeps_dark_tissue_that_the_body_mask_missed():
    mr = np.full((1, 1, 12), 10.0)
    mr[..., :3] = 100
    data = {"mr": image(mr, (1, 2, 2)), "mr_body": image(mr > 50, (1, 2, 2))}
    kept = voxels(PercentileMRd(margin_mm=8)(data)["mr"]).ravel()
    assert kept == pytest.approx([1] * 3 + [0.1] * 4 + [0] * 5)
    assert voxels(data["mr_body"]).sum() == 3


def test_hu_survive_scaling_and_are_clipped_to_the_ct_range():
    scale = ScaleHUd()
    scaled = scale({"ct": torch.tensor([-3024.0, -1024, 0, 3071, 9000])})["ct"]
    assert scaled.tolist() == pytest.approx([0, 0, 1024 / 4095, 1, 1])
    assert scale.to_hu(scaled).tolist() == pytest.approx([-1024, -1024, 0, 3071, 3071], abs=1e-3)


def test_a_random_pose_moves_all_keys_together_and_pads_ct_with_air():
    body = np.stack([disc(30, centre=(80, 60))] * 4)
    data = {"mr": image(body * 1.0), "ct": image(body * 1024.0 - 1024), "body": image(body)}
    data = RandPosed(keys=list(data), max_bend_mm=5).set_random_state(0)(data)
    assert (voxels(data["body"]) != body).sum() > body.sum() / 10
    assert voxels(data["ct"]) == pytest.approx(voxels(data["mr"]) * 1024 - 1024, abs=0.1)
    assert ((voxels(data["mr"]) > 0.5) != voxels(data["body"])).sum() < body.sum() / 100


def test_bending_moves_tissue_by_about_its_limit_and_no_more():
    rows = image(np.indices((4, 200, 200), float)[1], (1, 0.5, 0.5))
    bend = RandPosed(keys="mr", max_turn_deg=0, max_stretch=0, max_shift_mm=0, max_bend_mm=3)
    moved = voxels(bend.set_random_state(0)({"mr": rows})["mr"]) - voxels(rows)
    assert 2 < np.abs(moved[:, 20:-20, 20:-20]).max() / 2 < 4.5


def test_a_body_that_meets_the_images_edge_gains_no_dense_rim_there():
    posed = RandPosed(keys="ct").set_random_state(0)({"ct": image(np.zeros((4, 64, 64)))})
    assert np.unique(voxels(posed["ct"])).tolist() == [-1024, 0]


def test_random_contrast_changes_tissue_but_keeps_a_cut():
    mr = 100.0 * disc(50)[None]
    changed = voxels(RandMRContrastd().set_random_state(0)({"mr": image(mr)})["mr"])
    assert np.array_equal(changed > 0, mr > 0)
    assert changed[mr > 0].std() > 0.5


def test_a_set_up_error_moves_the_body_within_its_limit_and_spares_a_real_contour():
    body, error = image(disc(40)[None], (1, 0.5, 0.5)), RandSetupErrord(max_shift_mm=3).set_random_state(0)
    centres = [np.argwhere(voxels(error({"body": body})["contour"])[0]).mean(axis=0) for _ in range(30)]
    shifts_mm = np.linalg.norm(np.array(centres) - 99.5, axis=1) / 2
    assert 2.5 < shifts_mm.max() < 3.2
    assert error({"body": body, "contour": "real"})["contour"] == "real"
