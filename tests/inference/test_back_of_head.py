import numpy as np
import pytest
from scipy import ndimage

from custom_transforms.geometry.axial import AIR_HU, last_row
from custom_transforms.geometry.overlap import dice
from synthetic_ct.data.head_shape import shape_cohort, shape_of
from synthetic_ct.data.survey import surveyed
from synthetic_ct.inference import RestoreWhereCut
from tests.helpers import image, voxels

SPACING_MM = (3, 2, 2)


def head(seed):
    """An egg of a random size and place, on a neck."""
    rng = np.random.default_rng(seed)
    up, back, left = np.indices((76, 130, 100)) * np.reshape(SPACING_MM, (3, 1, 1, 1)) - np.reshape(
        rng.normal([125, 125, 100], 2), (3, 1, 1, 1)
    )
    height, depth, width = rng.normal([85, 98, 76], 4)
    egg = (up / height) ** 2 + (back / depth) ** 2 + (left / width) ** 2 < 1
    return egg | ((np.hypot(back, left) < 50) & (up < 0))


def scan(body):
    return surveyed({"mr": image(100 * body.astype(np.float32), SPACING_MM)})


@pytest.fixture(scope="module")
def shapes():
    return [shape_of(scan(head(seed))) for seed in range(10)]


def restored(body, cohort, **others):
    """A network has drawn each slice's back too short or too long. Also gives the first row of the cut."""
    first = last_row(body).max() - 11
    drawn = body.copy()
    for index, plane in enumerate(body):
        rows = first + np.arange(130 - first) * (0.8, 1.7)[index % 2]
        drawn[index, first:] = plane[rows.round().astype(int).clip(max=129)]
    sct = image(np.where(drawn, 0, AIR_HU).astype(np.int16), SPACING_MM)
    case = scan(body[:, :first]) | {"sct": sct} | cohort | others
    return drawn, voxels(RestoreWhereCut()(case)["sct"]) > -400, first


def test_a_ragged_back_takes_the_shape_that_the_rest_of_the_head_implies(shapes):
    drawn, result, first = restored(body := head(100), shape_cohort(shapes))
    assert dice(drawn[:, first:], body[:, first:]) < 0.85
    assert dice(result[:, first:], body[:, first:]) > 0.94
    assert np.abs(np.diff(last_row(result)[36:48, 50], 2)).max() <= 2
    assert np.array_equal(result[:, :first], drawn[:, :first])


def test_a_soft_back_stays_smooth_from_column_to_column(shapes):
    body = head(100)
    first, rows = last_row(body).max() - 11, np.arange(130)[:, None]
    ends = ndimage.gaussian_filter(last_row(body).astype(float), (0, 3))[:, None] + 3
    hu = np.where(rows < first, np.where(body, 0, AIR_HU), AIR_HU * ((rows - ends) / 6).clip(0, 1))
    case = scan(body[:, :first]) | {"sct": image(hu.astype(np.int16), SPACING_MM)} | shape_cohort(shapes)
    back = voxels(RestoreWhereCut()(case)["sct"])[38:46, first:, 38:62]
    assert np.abs(np.diff((back - AIR_HU).sum(axis=1) / -AIR_HU, 2)).max() < 0.3


def test_a_contour_or_a_scan_without_the_top_of_the_head_keeps_the_networks_back(shapes):
    body, cohort = head(100), shape_cohort(shapes)
    for drawn, result, _ in (
        restored(body, cohort, contour=image(body, SPACING_MM)),
        restored(body[:55], cohort),
    ):
        assert np.array_equal(result[36:48], drawn[36:48])


def test_only_enough_whole_heads_teach_a_shape(shapes):
    body = head(0)
    assert shape_cohort(shapes[:9]) == {}
    assert [shape_of(scan(part)) for part in (body[:, :100], body[:55], body[30:])] == [None] * 3
