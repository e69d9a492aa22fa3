import numpy as np
import pytest

import custom_transforms
from custom_transforms import RandCutd, RandMarrowd, RandStrayObjectd, RandVoidd, RandWrapd
from custom_transforms.artefact import Artefact
from custom_transforms.geometry.axial import Axial
from tests.helpers import disc, image, voxels

ARTEFACTS = [
    kind for kind in vars(custom_transforms).values() if isinstance(kind, type) and issubclass(kind, Artefact)
]
BODY = np.stack([disc(40, size=128)] * 30)
MR = BODY * (100.0 + 20 * np.sin(np.arange(128)))


def case(**more):
    return {"mr": image(MR, (3, 2, 2)), "ct": image(BODY * 1.0, (3, 2, 2))} | more


@pytest.mark.parametrize("kind", ARTEFACTS, ids=lambda kind: kind.__name__)
def test_it_spoils_its_share_of_the_slices_and_leaves_the_ct_whole(kind):
    given = case()
    spoilt = kind(prob=0.5).set_random_state(0)(given)
    assert 8 <= (np.abs(voxels(spoilt["mr"]) - MR) > 0.01).any(axis=(1, 2)).sum() <= 22
    assert voxels(spoilt["mr"]).min() >= 0
    assert spoilt["ct"] is given["ct"]
    assert np.array_equal(voxels(given["mr"]), MR)


@pytest.mark.parametrize("kind", ARTEFACTS, ids=lambda kind: kind.__name__)
def test_it_copes_with_a_speck_of_a_body_and_with_none(kind):
    mr = np.zeros((20, 32, 32))
    mr[::2, :4, :4] = 100
    assert np.isfinite(voxels(kind(prob=1).set_random_state(0)({"mr": image(mr, (3, 4, 4))})["mr"])).all()


def test_a_void_is_in_the_same_place_in_a_slices_neighbours_and_channels_and_throughout_a_volume():
    stack = Axial(np.stack([MR, MR]), Axial.of(case()["mr"]).affine).image()
    spoilt = RandVoidd(prob=1).set_random_state(1)(
        case(mr=stack, mr_fat=image(10 * MR, (3, 2, 2)), channels=["fat"])
    )
    own, neighbour = Axial.of(spoilt["mr"]).voxels
    for other in (neighbour, voxels(spoilt["mr_fat"]) / 10):
        assert np.abs(other - own)[BODY].mean() < 0.1 * np.abs(MR - own)[BODY].mean()
    is_lost = voxels(RandVoidd(prob=1).set_random_state(1)(case(keep_3d=True))["mr"]) < 0.5 * MR
    assert (is_lost.all(axis=0).sum()) > 0.8 * is_lost.any(axis=0).sum() > 0


def test_cuts_come_on_every_side_and_no_deeper_than_their_limit():
    lost = (
        voxels(RandCutd(prob=1, max_depth_mm=30, max_fade_mm=2).set_random_state(0)(case())["mr"]) < 0.5 * MR
    )
    assert all(lost[:, row, column].any() for row, column in ((26, 64), (101, 64), (64, 26), (64, 101)))
    assert not lost[:, disc(24, size=128)].any()


def test_wrapping_moves_signal_and_makes_none_and_a_stray_object_stays_outside():
    wrapped = voxels(RandWrapd(prob=1).set_random_state(0)(case())["mr"])
    assert (wrapped.max(axis=(1, 2)) > 1.2 * MR.max()).mean() > 0.8
    assert np.isclose(wrapped.sum(axis=(1, 2)), MR[0].sum(), rtol=0.01).any()
    added = voxels(RandStrayObjectd(prob=1).set_random_state(0)(case())["mr"]) - MR
    assert np.abs(added[:, disc(38, size=128)]).max() < 0.01


def test_marrow_lights_up_inside_the_skull_of_a_pair_and_not_behind_a_real_cut():
    skull = np.stack([disc(36, size=128) & ~disc(28, size=128)] * 30)
    mr = np.where(skull, 5.0, 100.0 * BODY)
    mr[:, 85:] = 0
    pair = {"mr": image(mr), "ct": image(np.where(skull, 500, np.where(BODY, 0, -1000)))}
    added = voxels(RandMarrowd(prob=1).set_random_state(0)(pair)["mr"]) - mr
    assert added[:, 31, 64].min() > 40
    assert not added[:, disc(27, size=128)].any()
    assert not added[:, 85:].any()
    assert RandMarrowd(prob=1)(pair | {"kind": "mr"})["mr"] is pair["mr"]
