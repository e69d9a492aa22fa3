import numpy as np

from custom_transforms.geometry.axial import Axial
from synthetic_ct.data import Patches
from synthetic_ct.data.ct_alone import detail_in, telling_slices
from synthetic_ct.data.mr_alone import with_inside_uncovered
from tests.helpers import axial, image, voxels


def test_an_mr_alone_teaches_its_skin_and_back_and_leaves_room_for_sinuses():
    body = np.zeros((2, 120, 60), bool)
    body[:, 10:110, 10:50] = True
    case = {"mr": image(100.0 * body), "body": axial(body), "uncovered": axial(np.zeros_like(body))}
    case |= {key: Axial(case[key].voxels > 0, case[key].affine).image() for key in ("body", "uncovered")}
    is_free = voxels(with_inside_uncovered(case)["uncovered"])
    assert is_free[:, 14:80, 14:46].all()
    assert not any(part.any() for part in (is_free[:, :12], is_free[:, 86:], is_free[..., :12]))


def test_a_ct_alone_is_drawn_where_it_has_bone_and_air():
    hu, rng = np.zeros((40, 32, 160)), np.random.default_rng(0)
    hu[30:, 8:24, 4:12], hu[30:, 8:24, 16:24] = 1000, -1000
    body = np.ones(hu.shape, bool)
    kept = telling_slices(axial(hu), axial(body), np.arange(40) < 38)
    assert np.flatnonzero(kept[30:]).tolist() == list(range(8))
    assert 2 <= kept[:30].sum() <= 4
    detail, patches = detail_in(hu[30] + 1024, body[30]), Patches(size=[32, 32])
    assert max(patches.drawn(body[30], 1, rng, wanted=detail, focus=2)[1] for _ in range(50)) <= 16
