import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from custom_transforms.geometry.overlap import dice
from synthetic_ct.errors import InputError
from synthetic_ct.io.dicom import StructureSet
from tests.dicom_files import circle, write_structures
from tests.helpers import axial


def mask_of(tmp_path, contours, grid):
    file = write_structures(tmp_path / "rs.dcm", {("Skin", "EXTERNAL"): contours})
    return StructureSet(file).choose().mask(grid.affine, grid.shape).voxels[0]


def test_holes_and_islands_are_right_on_pixels_that_are_not_square(tmp_path):
    rings = [circle(50, 60, 0, radius) for radius in (40, 25, 10)]
    found = mask_of(tmp_path, rings, axial(np.zeros((1, 60, 200)), (1, 2, 0.5)))[0]
    radius = np.hypot(2 * np.arange(60)[:, None] - 60, 0.5 * np.arange(200) - 50)
    clear = np.abs(radius[..., None] - (40, 25, 10)).min(axis=-1) > 0.05
    assert np.array_equal(found[clear], ((radius < 40) & (radius > 25) | (radius < 10))[clear])


def test_slices_between_contours_are_filled_but_a_gap_in_the_structure_is_not(tmp_path):
    contours = [circle(10, 10, z, 5) for z in (3, 6, 9, 18, 21)]
    found = mask_of(tmp_path, contours, axial(np.zeros((25, 20, 20))))
    assert np.flatnonzero(found[:, 10, 10]).tolist() == [*range(2, 11), *range(17, 23)]


def test_contours_in_oblique_planes_give_the_same_solid(tmp_path):
    turn = Rotation.from_rotvec([25, 10, 0], degrees=True)
    contours = [turn.apply(circle(0, 0, z, np.sqrt(400 - z**2))) + 25 for z in range(-19, 20, 2)]
    ball = np.linalg.norm(np.indices((50, 50, 50)) - 25, axis=0) < 20
    assert dice(mask_of(tmp_path, contours, axial(ball)), ball) > 0.975


def test_without_an_external_structure_the_user_chooses_by_name(tmp_path):
    shapes = {("Skin", ""): [circle(0, 0, 0, 9)], ("PTV", "PTV"): [circle(0, 0, 0, 2)]}
    structures = StructureSet(write_structures(tmp_path / "rs.dcm", shapes))
    with pytest.raises(InputError, match="--structure: 'Skin', 'PTV'"):
        structures.choose()
    assert structures.choose("skin").name == "Skin"


def test_a_real_body_has_the_volume_of_its_polygons(real_data):
    body = StructureSet(real_data / "scans/body_rtstruct/RTSTRUCT0000.dcm").choose()
    points = np.concatenate(body.contours)
    affine = axial(np.zeros((1, 1, 1)), (3, 1, 1)).affine
    affine[:3, 3] = (points[:, 0].max() + 2, points[:, 1].max() + 2, points[:, 2].min())
    areas = [
        abs(x @ np.roll(y, 1) - y @ np.roll(x, 1)) / 2 for x, y, _ in (contour.T for contour in body.contours)
    ]
    assert body.mask(affine, (120, 400, 600)).voxels.sum() == pytest.approx(sum(areas), rel=0.005)
