from types import SimpleNamespace

import numpy as np
import pytest
from pydicom.uid import generate_uid

from custom_transforms import PercentileMRd, RandMRContrastd, RandPosed, TruncatePosteriord, ZScoreMRd
from custom_transforms.geometry.axial import Axial
from custom_transforms.geometry.resampling import resample
from synthetic_ct.data import Cases, input_names
from synthetic_ct.data.phantoms import head_phantom
from synthetic_ct.data.scans import read_scan, scan_of
from synthetic_ct.errors import InputError
from synthetic_ct.io import read_mr
from synthetic_ct.io.dicom.channels import dixon_part
from tests.dicom_files import write_dixon, write_series
from tests.helpers import ORIENTATIONS, stored_as, voxels

INPUTS = ["mr", "mr_water", "mr_fat"]


@pytest.fixture(scope="module")
def phantom():
    return head_phantom(0, (12, 4, 4), dixon=True)


def images_of(phantom):
    return dict(zip(INPUTS, (phantom.mr, *phantom.channels.values()), strict=True))


def read(path, inputs=INPUTS, **choices):
    (case,) = Cases(path, inputs=inputs, **choices)
    return read_scan(case)


def assert_is(scan, phantom):
    for name, image in images_of(phantom).items():
        assert np.array_equal(voxels(scan[name]), voxels(image)), name


@pytest.mark.parametrize("window", [PercentileMRd(top=2), ZScoreMRd(top=2)], ids=["percentile", "z-score"])
def test_water_and_fat_keep_their_ratio_in_every_voxel_whatever_the_mrs_units(phantom, window):
    images = images_of(phantom) | {"mr_body": phantom.body, "channels": ["water", "fat"]}
    scaled = window(RandMRContrastd().set_random_state(0)(images | {"mr": phantom.mr * 0.01}))
    body = voxels(phantom.body)
    (water, fat), (raw_water, raw_fat) = (
        [voxels(each[name])[body] for name in INPUTS[1:]] for each in (scaled, images)
    )
    assert water * raw_fat == pytest.approx(fat * raw_water, rel=1e-4)
    assert (water + fat).max() == pytest.approx(2)
    assert np.isclose(water + fat, 2).mean() == pytest.approx(0.005, abs=0.001)


def test_any_other_channel_has_a_scale_of_its_own(phantom):
    case = {"mr": phantom.mr, "mr_t2": phantom.mr * 1000.0, "mr_body": phantom.body, "channels": ["t2"]}
    scaled = PercentileMRd()(case)
    assert voxels(scaled["mr_t2"]) == pytest.approx(voxels(scaled["mr"]), abs=1e-5)


@pytest.mark.parametrize("move", [RandPosed(keys="mr"), TruncatePosteriord(depth_mm=20)], ids=["pose", "cut"])
def test_channels_go_wherever_the_mr_goes(phantom, move):
    moved = move({"mr": phantom.mr, "mr_fat": phantom.mr, "body": phantom.body, "channels": ["fat"]})
    assert not np.array_equal(voxels(moved["mr"]), voxels(phantom.mr))
    assert np.array_equal(voxels(moved["mr_fat"]), voxels(moved["mr"]))


def test_a_channel_may_be_stored_in_any_order_or_on_a_finer_grid(phantom):
    fat = Axial.of(phantom.channels["fat"])
    finer = resample(fat, fat.affine * [1, 0.5, 0.5, 1], np.multiply(fat.shape, (1, 2, 2))).image()
    changes = {"mr_water": stored_as(phantom.channels["water"], ORIENTATIONS[21]), "mr_fat": finer}
    assert_is(scan_of(images_of(phantom) | changes), phantom)


def moved(image, right_mm):
    image = image.clone()
    image.affine[0, 3] += right_mm
    return image


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda water, fat: (fat, water), "its mr_water and mr_fat are swapped"),
        (lambda water, fat: (water, water), "its mr_water and mr_fat are the same image"),
        (lambda water, fat: (moved(water, 4), fat), "its mr_water is not aligned .* moved by 4 mm"),
        (lambda water, fat: (water, fat.roll(3, 2)), "its mr_fat is not aligned .* moved by 12 mm"),
        (lambda water, fat: (water.flip(3), fat), "its mr_water is not aligned .* mirrored"),
        (lambda water, fat: (water, moved(fat, 500)), "its mr_fat covers only 0% of the body in slice 1"),
        (lambda water, fat: (water[:, :21], fat), "its mr_water covers only 0% of the body in slice 22"),
    ],
)
def test_a_channel_that_is_swapped_or_out_of_place_is_refused_by_name(phantom, change, message):
    with pytest.raises(InputError, match=message):
        scan_of(dict(zip(INPUTS, (phantom.mr, *change(*phantom.channels.values())), strict=True)))


def test_a_missing_channel_is_named_and_one_beside_a_lone_mr_is_found(phantom, tmp_path):
    phantom.write(tmp_path)
    assert_is(read(tmp_path / "mr.nii.gz"), phantom)
    (tmp_path / "mr_fat.nii.gz").unlink()
    with pytest.raises(InputError, match="has no mr_fat image"):
        read(tmp_path)


@pytest.mark.parametrize("channels", [["body"], ["fat", "fat"], ["../x"], 3])
def test_a_name_that_cannot_be_a_channels_is_refused(channels):
    with pytest.raises(InputError, match="channels"):
        input_names(channels)


@pytest.mark.parametrize("vendor", ["siemens", "philips", "ge"])
@pytest.mark.parametrize("folder", ["", "mr"], ids=["export", "case"])
def test_the_series_of_a_dixon_scan_are_found_by_their_names(phantom, tmp_path, vendor, folder):
    write_dixon(phantom, tmp_path / folder, vendor)
    assert_is(read(tmp_path), phantom)


@pytest.mark.parametrize(
    ("description", "part"),
    [
        ("FAT: LAVA-Flex w/ contrast", "fat"),
        ("T1 mDIXON IP w/o contrast", "in_phase"),
        ("WATER: Ax LAVA-Flex in BH", "water"),
        ("mDIXON W post-op", "water"),
        ("t1_dixon_tra_F_DIS3D", "fat"),
        ("dixon fat fraction", "map"),
        ("T1 W TSE", None),
        ("T2 fat sat", None),
    ],
)
def test_an_ordinary_description_names_the_right_part(description, part):
    frame = SimpleNamespace(image_type=("ORIGINAL", "PRIMARY", "M"))
    assert dixon_part(SimpleNamespace(description=description, frames=[frame])) == part


def test_series_with_no_telling_name_can_be_chosen(phantom, tmp_path):
    write_dixon(phantom, tmp_path, SeriesDescription="fat sat")
    with pytest.raises(InputError, match=r"0 MR series for mr_water .* --channel_series"):
        read(tmp_path, series=5)
    assert_is(read(tmp_path, series=5, channel_series={"water": 7, "fat": 8}), phantom)


def test_of_two_dixon_scans_the_channels_are_those_acquired_with_the_mr(phantom, tmp_path):
    later = head_phantom(1, (12, 4, 4), dixon=True)
    write_dixon(phantom, tmp_path, AcquisitionTime="101500.25")
    second = write_dixon(later, tmp_path, first_number=15, AcquisitionTime="101622")
    assert_is(read(tmp_path, series=15), later)
    for file in second["fat"]:
        file.unlink()
    with pytest.raises(InputError, match="0 MR series for mr_fat to go with series 15"):
        read(tmp_path, series=15)


def test_a_channel_from_another_frame_of_reference_is_refused(phantom, tmp_path):
    write_series(phantom.mr, tmp_path / "mr")
    write_series(phantom.channels["fat"], tmp_path / "mr_fat", FrameOfReferenceUID=generate_uid())
    with pytest.raises(InputError, match="its mr_fat is in another frame of reference"):
        read(tmp_path, ["mr", "mr_fat"])


def test_a_real_dixon_scan_is_taken_and_its_swapped_or_shifted_form_is_not(real_data):
    mr, water, fat = (
        read_mr(real_data / f"scans/dixon_abdomen/{name}.nii.gz") for name in ("in_phase", "water", "fat")
    )
    assert scan_of({"mr": mr, "mr_water": water, "mr_fat": fat})["swapped_share"] == 0
    with pytest.raises(InputError, match="swapped"):
        scan_of({"mr": mr, "mr_water": fat, "mr_fat": water})
    with pytest.raises(InputError, match="mr_fat is not aligned"):
        scan_of({"mr": mr, "mr_water": water, "mr_fat": moved(fat, 5)})
