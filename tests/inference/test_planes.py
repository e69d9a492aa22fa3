import numpy as np
import pytest

from synthetic_ct.data import Patches
from synthetic_ct.data.network_input import NetworkInput
from synthetic_ct.inference import PatchInferer
from synthetic_ct.inference.planes import across_planes
from tests.helpers import image

PLANES = ["axial", "coronal", "sagittal"]
PATCHES = Patches(size=[16, 16], grow=True)


def seen_of(mr, body):
    return NetworkInput.of({"mr": image(mr, (4, 2, 2)), "mr_body": image(body, (4, 2, 2))}, ["mr"], PATCHES)


def test_every_plane_puts_each_voxel_back_in_its_place():
    slices, rows, columns = np.indices((10, 14, 12), dtype=np.float32)
    mr = 1 + 100 * slices + 10 * rows + columns
    inferer = PatchInferer(patches=PATCHES)
    for plane in PLANES[1:]:
        fused = across_planes(seen_of(mr, mr > 0), ["axial", plane], lambda view: inferer(view, lambda x: x))
        assert fused[0, 1:-1].numpy() == pytest.approx(mr[1:-1], abs=0.01)


def test_one_plane_is_outvoted_and_one_that_does_not_reach_has_no_vote():
    body = np.zeros((10, 14, 12), bool)
    body[:, :8] = True
    values = iter([10.0, 900.0, 40.0])

    def infer(view):
        reached = view.body.voxels.any(axis=(2, 3), keepdims=True)
        return np.broadcast_to(next(values) * reached, view.body.voxels.shape).astype(np.float32)

    fused = across_planes(seen_of(body.astype(np.float32), body), PLANES, infer)[0].numpy()
    assert fused[:, :8] == pytest.approx(40)
    assert fused[:, 8:] == pytest.approx((10 + 2 * 40) / 3)


def test_thin_slices_cost_the_network_no_more_than_those_of_2_mm_and_stay_in_place():
    mr = 1 + np.indices((40, 14, 12), dtype=np.float32)[0]
    case = {"mr": image(mr, (0.5, 2, 2)), "mr_body": image(mr > 0, (0.5, 2, 2))}
    inferer, counts = PatchInferer(patches=PATCHES), []

    def infer(view):
        counts.append(view.body.shape[0])
        return inferer(view, lambda x: x)

    fused = across_planes(NetworkInput.of(case, ["mr"], PATCHES), PLANES, infer)
    assert counts == [10, 14, 12]
    assert fused[0, 6:-6].numpy() == pytest.approx(mr[6:-6], abs=0.01)
