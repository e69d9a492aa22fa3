import numpy as np
import pytest

from custom_transforms import CTBodyMaskd, MRBodyMaskd
from custom_transforms.ct_body import ct_body, masked_ct
from custom_transforms.geometry.axial import Axial
from custom_transforms.geometry.overlap import dice
from custom_transforms.mr_body import mr_body
from synthetic_ct.io import read_ct, read_mask, read_mr
from tests.helpers import ORIENTATIONS, axial, disc, image, stored_as, voxels


@pytest.mark.parametrize("noise", [0, 3, 9])
def test_the_mr_mask_holds_dark_bone_and_no_noise(noise):
    signal = 100.0 * (disc(80) & ~disc(74) | disc(66))
    real, imaginary = np.random.default_rng(0).normal(0, noise, (2, 200, 200))
    assert dice(mr_body(axial(np.hypot(signal + real, imaginary)[None]))[0], disc(80)) > 0.99


def test_the_mr_mask_does_not_depend_on_units_or_storage(unseen_head):
    expected = voxels(MRBodyMaskd()({"mr": unseen_head.mr})["mr_body"])
    mr = stored_as(unseen_head.mr / 1024, ORIENTATIONS[29])
    found = MRBodyMaskd()({"mr": mr})["mr_body"]
    assert found.shape == mr.shape
    assert np.array_equal(voxels(found), expected)


def test_the_ct_mask_drops_a_couch_and_a_shell_that_touch_the_body():
    ct = np.where(disc(70), 0.0, -1000)
    ct[disc(75) & ~disc(72)] = 150
    ct[170:173] = 300
    data = CTBodyMaskd()({"ct": image(ct[None])})
    assert dice(voxels(data["body"])[0], disc(70)) > 0.985
    assert (voxels(data["ct"])[0][~disc(77)] == -1024).all()
    assert (voxels(data["ct"])[0][disc(69)] == 0).all()


def test_a_given_body_is_used_as_it_is():
    data = CTBodyMaskd()({"ct": image([[[5.0, 6.0]]]), "body": image([[[True, False]]])})
    assert voxels(data["ct"]).tolist() == [[[5, -1024]]]


def test_a_lung_that_the_edge_of_the_image_opens_stays_in_the_body():
    body, lung = disc(90)[:150], disc(30, centre=(135, 100))[:150]
    assert ct_body(axial(np.where(body & ~lung, 0, -850)[None]))[0][lung].all()
    assert mr_body(axial(np.where(body & ~lung, 100, 1)[None]))[0][lung].all()


def test_the_air_between_two_legs_at_the_edge_is_not_body():
    legs = (disc(40, centre=(100, 55)) | disc(40, centre=(100, 150)))[:120]
    assert dice(ct_body(axial(np.where(legs, 0, -1000)[None]))[0], legs) > 0.995


@pytest.mark.parametrize("cohort", ["heads", "limbs"])
def test_masks_agree_with_the_outlines_of_real_patients(real_data, cohort):
    for case in sorted((real_data / cohort / "train").iterdir())[::5]:
        body = voxels(read_mask(case / "body.nii.gz"))
        assert dice(mr_body(Axial.of(read_mr(case / "mr.nii.gz"))), body) > 0.92
        assert dice(ct_body(Axial.of(read_ct(case / "ct.nii.gz"))), body) > 0.95


def test_the_skin_keeps_its_fade_into_air_but_no_mask_that_lies_on_it():
    body = disc(40)[None]
    ct = np.where(body, 30, np.where(disc(41), -600, 200))
    kept = masked_ct(axial(ct), axial(body), skin_mm=2).voxels[0, 0, 100, 139:143]
    assert kept.tolist() == [30, -600, -400, -1024]
