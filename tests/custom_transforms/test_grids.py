import numpy as np
import pytest
from nibabel.affines import apply_affine, from_matvec
from scipy import ndimage
from scipy.spatial.transform import Rotation

from custom_transforms import AxialGridd
from custom_transforms.geometry.axial import Axial, on_grid_of
from custom_transforms.geometry.resampling import resample
from tests.helpers import ORIENTATIONS, axial, image, stored_as, voxels


def test_every_orientation_has_one_axial_form_and_returns_from_it():
    original = axial(np.arange(24.0).reshape(2, 3, 4), (3, 2, 1))
    for orientation in ORIENTATIONS:
        stored = stored_as(original.image(), orientation)
        found = Axial.of(stored)
        assert np.array_equal(found.voxels, original.voxels)
        assert np.allclose(found.affine, original.affine)
        back = on_grid_of(stored, found.voxels)
        assert np.array_equal(back.numpy(), stored.numpy())
        assert np.allclose(back.affine, stored.affine)


def test_interpolation_matches_scipy():
    source = axial(np.random.default_rng(0).random((12, 14, 16)), (2, 2, 2))
    to_source = from_matvec(0.7 * np.eye(3), (3.2, 4.1, 3.3))
    expected = ndimage.affine_transform(source.voxels[0], to_source, output_shape=(5, 6, 7), order=1)
    assert resample(source, source.affine @ to_source, (5, 6, 7)).voxels[0] == pytest.approx(
        expected, abs=2e-3
    )


@pytest.mark.parametrize("seed", range(12))
def test_at_any_angle_each_voxel_comes_from_its_own_place_or_is_fill(seed):
    rng, shape, reach = np.random.default_rng(seed), (30, 70, 40), np.array([0.5, 1, 2])
    source = Axial(np.indices((24, 50, 36), np.float32), np.diag([*rng.uniform(1, 2, 3), 1]))
    turn, middle = Rotation.random(rng=rng).as_matrix(), (np.array(source.shape) - 1) / 2
    affine = from_matvec(turn, source.position_mm(middle) - turn @ np.divide(shape, 2))
    places = apply_affine(np.linalg.solve(source.affine, affine), np.moveaxis(np.indices(shape), 0, -1))
    found = np.moveaxis(resample(source, affine, shape, fill=-9, reach=reach).voxels, 0, -1)
    beyond = np.abs(places - middle) - middle
    inside, outside = (beyond < -2).all(axis=-1), (beyond > reach + 0.001).any(axis=-1)
    assert inside.any()
    assert outside.any()
    assert np.abs(found - places)[inside].max() < 0.04
    assert np.array_equal((found == -9).all(axis=-1), outside)


def test_shrinking_averages_fine_detail_away():
    stripes = image(np.tile([1.0, 3.0], (1, 6, 30)))
    assert voxels(AxialGridd(keys="mr", spacing_mm=3)({"mr": stripes})["mr"])[..., 1:-1] == pytest.approx(
        2, abs=0.12
    )


def test_a_body_at_the_edge_does_not_fade_and_the_room_behind_is_background():
    data = {"mr": image(np.full((2, 10, 10), 7.0), (3, 2, 2)), "ct": image(np.zeros((2, 10, 10)), (3, 2, 2))}
    data = AxialGridd(keys=["mr", "ct"], spacing_mm=0.5, room_behind_mm=5)(data)
    assert voxels(data["mr"]) == pytest.approx(
        np.broadcast_to(np.repeat([7, 0], [40, 10])[:, None], (2, 50, 40))
    )
    assert voxels(data["ct"])[0, :, 0] == pytest.approx(np.repeat([0, -1024], [40, 10]), abs=1e-3)


@pytest.mark.parametrize("seed", range(8))
def test_a_marker_keeps_its_place_in_the_patient(seed):
    rng = np.random.default_rng(seed)
    affine = np.eye(4)
    affine[:3, :3] = Rotation.random(rng=rng).as_matrix() * rng.uniform(0.8, 2, 3) * rng.choice([-1, 1], 3)
    affine[:3, 3] = rng.uniform(-100, 100, 3)
    centre = rng.uniform(12, 18, 3)
    blob = np.exp(-((np.indices((30, 30, 30)).T - centre) ** 2).sum(axis=-1).T / 12)
    grid = AxialGridd(keys="mr", spacing_mm=1.2)({"mr": Axial(blob[None], affine).image()})["mr"]
    found = grid.affine.numpy() @ [*ndimage.center_of_mass(grid.numpy()[0]), 1]
    assert found == pytest.approx(affine @ [*centre, 1], abs=0.1)
