import json
import shutil
import subprocess
from types import SimpleNamespace

import nibabel as nib
import numpy as np
import pytest
from pydicom import dcmread
from pydicom.sr.codedict import codes
from scipy import ndimage
from scipy.spatial.transform import Rotation

from custom_transforms.ct_body import outline_of
from custom_transforms.geometry.axial import Axial
from synthetic_ct.api import SyntheticCT
from synthetic_ct.data import Cases
from synthetic_ct.data.phantoms import head_phantom
from synthetic_ct.errors import InputError
from synthetic_ct.io import read_volume
from synthetic_ct.io.dicom import Identity, Scanner, SeriesLabel, StructureSet, ct_writer, write_ct_series
from synthetic_ct.io.dicom.study import lost_links
from tests.dicom_files import (
    FRAME,
    LPS,
    STUDY,
    dciodvfy_errors,
    read_ct_slices,
    save_all,
    slices_of,
    write_series,
)
from tests.helpers import axial, cropped, disc, failure, run_bundle, tool

SCANS = [
    "head_sagittal_prone",
    "head_enhanced",
    "thigh_oblique",
    "unregistered/STS_010",
    "unregistered/STS_016",
    "visible_head",
]


def write(ct, folder, **settings):
    settings = {"source": None, "identity": Identity(), "scanner": Scanner()} | settings
    write_ct_series(ct, folder, label=SeriesLabel("test", "test"), **settings)
    return read_ct_slices(folder)


def hu_of(slices):
    return np.stack(
        [each.pixel_array * float(each.RescaleSlope) + float(each.RescaleIntercept) for each in slices]
    )


@pytest.fixture
def export(tmp_path, head_run):
    head = head_phantom(100, (12, 4, 4))
    mr = cropped(head.mr, head.body, 16)
    name = {"SpecificCharacterSet": "ISO_IR 144", "PatientName": "Иванова^Анна", "PatientPosition": "HFP"}
    write_series(mr, tmp_path / "export/Иванова/t1", **name)
    settings = {
        "dataset_dir": tmp_path / "export",
        "checkpoint": head_run / "model.pt",
        "output_dir": tmp_path / "out",
    }
    return SimpleNamespace(mr=mr, settings=settings, out=tmp_path / "out")


@pytest.mark.parametrize("seed", range(10))
def test_a_marker_keeps_its_place_from_any_mr_grid_to_an_axial_series(tmp_path, seed):
    rng, affine = np.random.default_rng(seed), np.eye(4)
    affine[:3, :3] = (
        Rotation.random(rng=rng).as_matrix() * rng.uniform(1, 2.5, 3) * [rng.choice([-1, 1]), 1, 1]
    )
    affine[:3, 3] = rng.uniform(-200, 200, 3)
    centre = rng.uniform(10, 14, 3)
    blob = 3000 * np.exp(-((np.indices((24, 24, 24)).T - centre) ** 2).sum(axis=-1).T / 12)
    write_series(Axial(blob[None], affine).image(), tmp_path / "mr")
    slices = write(Axial.of(Cases(tmp_path)[0].read("mr") - 1024), tmp_path / "out")

    first = slices[0]
    gaps = np.diff([each.ImagePositionPatient for each in slices], axis=0)
    assert first.ImageOrientationPatient == [1, 0, 0, 0, 1, 0]
    assert first.PixelSpacing[0] == first.PixelSpacing[1]
    assert gaps == pytest.approx(np.tile([0, 0, first.SliceThickness], (len(gaps), 1)), abs=1e-5)
    index = np.array(ndimage.center_of_mass(hu_of(slices) + 1024))[::-1]
    found = first.ImagePositionPatient + index * [*first.PixelSpacing, first.SliceThickness]
    assert found == pytest.approx((LPS @ affine @ [*centre, 1])[:3], abs=0.1)


def test_discrete_levels_survive_an_oblique_grid(tmp_path):
    ct = axial(np.random.default_rng(0).choice([-1024, 0, 600], (10, 20, 20)), (3, 2, 1))
    assert set(hu_of(write(ct, tmp_path / "straight", discrete=True)).flat) == {-1024, 0, 600}
    ct.affine[:3, :3] = Rotation.from_rotvec([0.2, 0.1, 0.3]).as_matrix() @ ct.affine[:3, :3]
    assert set(hu_of(write(ct, tmp_path / "oblique", discrete=True)).flat) == {-1024, 0, 600}


def test_the_external_contour_encloses_exactly_the_body_and_refers_to_its_slices(tmp_path):
    bodies = np.stack([disc(40) | disc(9, centre=(10, 190)), disc(200), disc(0.1)])
    ct = axial(np.where(bodies & ~disc(10), 0, -1000), (3, 1, 1))
    slices, file = write(ct, tmp_path / "out"), tmp_path / "out/RS.dcm"
    assert np.array_equal(StructureSet(file).choose().mask(ct.affine, ct.shape).voxels[0], bodies)
    level_of = {each.SOPInstanceUID: each.ImagePositionPatient[2] for each in slices}
    for contour in dcmread(file).ROIContourSequence[0].ContourSequence:
        assert set(contour.ContourData[2::3]) == {
            level_of[contour.ContourImageSequence[0].ReferencedSOPInstanceUID]
        }


def test_without_an_identity_each_series_is_anonymous_in_a_study_of_its_own(tmp_path):
    first, second = (write(axial(np.zeros((1, 20, 20))), tmp_path / name)[0] for name in "ab")
    assert "ANONYMOUS" in str(first.PatientName)
    assert first.PatientID != second.PatientID
    assert first.StudyInstanceUID != second.StudyInstanceUID


@pytest.mark.parametrize("is_lossy", [False, True])
def test_a_series_with_a_real_scanners_identity_has_the_standard_marks(tmp_path, is_lossy):
    slices = slices_of(axial(np.arange(1600).reshape(4, 20, 20)).image())
    if is_lossy:
        slices[2].LossyImageCompression, slices[2].LossyImageCompressionRatio = "01", 8
    save_all(slices, tmp_path / "mr")
    settings = {
        "source": Cases(tmp_path)[0].series("mr"),
        "scanner": Scanner(manufacturer="Acme", device_serial_number="007"),
    }
    (ct,) = write(axial(np.zeros((1, 20, 20))), tmp_path / "out", **settings)
    assert (ct.SyntheticData, ct.Manufacturer, ct.DeviceSerialNumber) == ("YES", "Acme", "007")
    assert ct.ContributingEquipmentSequence[0].Manufacturer == "synthetic-ct"
    lossy = ct.get("LossyImageCompression"), ct.get("LossyImageCompressionRatio")
    assert lossy == (("01", 8) if is_lossy else (None, None))
    for (reference,), standard in (
        (ct.ContributingEquipmentSequence, codes.cid7005.SynthesizingEquipment),
        (ct.RelatedSeriesSequence, codes.cid7210.SourceSeriesForImageProcessingOperation),
    ):
        (code,) = reference.PurposeOfReferenceCodeSequence
        assert (code.CodeValue, code.CodingSchemeDesignator, code.CodeMeaning) == standard[:3]
    assert dciodvfy_errors(tmp_path / "out/CT0001.dcm") == []


@pytest.mark.parametrize("text", ["a\\b", "a\nb", "x" * 17])
def test_text_that_a_header_cannot_hold_is_refused(text):
    with pytest.raises(InputError, match="station_name must be text"):
        Scanner(station_name=text)


def test_the_series_belongs_to_the_mrs_patient_and_holds_the_restored_head(export, synthesize, capfd):
    run_bundle("inference", precision="fp32", manufacturer="Acme", kvp=140, **export.settings)
    (folder,) = export.out.glob("series-5-*/dicom")
    slices, source = read_ct_slices(folder), Cases(export.settings["dataset_dir"])[0].series("mr")
    first = slices[0]
    assert (first.PatientName, first.PatientID, first.PatientPosition) == ("Иванова^Анна", "12345", "HFP")
    assert (first.StudyInstanceUID, first.FrameOfReferenceUID) == (STUDY, FRAME)
    assert first.RelatedSeriesSequence[0].SeriesInstanceUID == source.uid != first.SeriesInstanceUID
    assert len({each.SOPInstanceUID for each in slices}) == len(slices)
    assert (first.Manufacturer, first.KVP) == ("Acme", 140)
    assert first.SeriesDescription == "QA PASS: SYNTHETIC CT - RESEARCH ONLY"
    assert synthesize.synthesizer.origin["model_sha256"] in first.DerivationDescription
    assert first.Rows > export.mr.shape[2]
    assert np.abs(hu_of(slices) - synthesize(export.mr)["sct"].numpy()[0]).max() <= 1
    assert "Иванова" not in "".join(capfd.readouterr()) + (folder.parent / "qa.json").read_text()
    assert dciodvfy_errors(folder / "CT0001.dcm") == dciodvfy_errors(folder / "RS.dcm") == []


def test_a_second_run_replaces_the_whole_series_or_none_of_it(export, monkeypatch):
    run_bundle("inference", **export.settings)
    (folder,) = export.out.glob("*/dicom")
    shutil.copy(folder / "CT0001.dcm", folder / "CT9999.dcm")
    run_bundle("inference", **export.settings)
    (series,) = {each.SeriesInstanceUID for each in read_ct_slices(folder)}

    monkeypatch.setattr(ct_writer, "write_structures", lambda *_: 1 / 0)
    assert "ZeroDivisionError" in failure("inference", **export.settings)
    assert {each.SeriesInstanceUID for each in read_ct_slices(folder)} == {series}
    assert sorted(entry.name for entry in folder.parent.iterdir()) == [
        "dicom",
        "expected_error.nii.gz",
        "inferred.nii.gz",
        "qa.json",
        "qa.png",
    ]


def test_an_identity_labels_one_nifti_case_and_never_several_or_another_patient(export, head_cases):
    settings = export.settings | {"output_format": "dicom", "patient_id": "007", "patient_name": "Müller^Jo"}
    assert "patient_id differs" in failure("inference", **settings)
    assert "5 cases as one patient" in failure("inference", **settings | {"dataset_dir": head_cases})
    run_bundle("inference", **settings | {"dataset_dir": head_cases / "p0"})
    first = read_ct_slices(export.out / "p0/dicom")[0]
    assert (first.PatientID, first.PatientName) == ("007", "Müller^Jo")


@pytest.mark.parametrize("scan", SCANS)
def test_every_real_mr_gives_a_valid_series_that_dcm2niix_reads_back_in_place(
    real_data, head_run, tmp_path, scan
):
    for output_format in ("nifti", "dicom"):
        model = SyntheticCT(head_run / "model.pt", output_format=output_format, allow_failed=True)
        assert (
            model.write(real_data / "scans" / scan, tmp_path / output_format).verdict == "fail"
        )  # it knows phantoms only
    (folder,) = tmp_path.glob("dicom/*/dicom")
    assert dciodvfy_errors(folder / "CT0001.dcm") == dciodvfy_errors(folder / "RS.dcm") == []

    subprocess.run([tool("dcm2niix"), "-o", tmp_path, "-f", "back", folder], capture_output=True, check=True)
    back, slices = nib.load(tmp_path / "back.nii"), read_ct_slices(folder)
    axial_back = Axial.of(read_volume(tmp_path / "back.nii"))
    assert np.array_equal(axial_back.voxels[0], hu_of(slices))
    assert (LPS @ axial_back.affine @ [len(slices) - 1, 0, 0, 1])[:3] == pytest.approx(
        list(slices[-1].ImagePositionPatient), abs=0.01
    )

    # And those are the NIfTI result's HU at the same patient coordinates, as scipy interpolates them.
    (sct,) = map(nib.load, tmp_path.glob("nifti/*/sct.nii.gz"))
    inside = np.argwhere(ndimage.binary_erosion(outline_of(back.get_fdata().T).T, iterations=3))[::50]
    at = nib.affines.apply_affine(np.linalg.inv(sct.affine) @ back.affine, inside)
    expected = ndimage.map_coordinates(sct.get_fdata(), at.T, order=1, mode="nearest")
    assert np.percentile(np.abs(back.get_fdata()[tuple(inside.T)] - expected), 99) < 2


@pytest.mark.parametrize(
    ("keyword", "per_slice"),
    [
        *((keyword, False) for keyword in ("StudyInstanceUID", "SeriesInstanceUID", "FrameOfReferenceUID")),
        *((keyword, True) for keyword in ("SeriesInstanceUID", "FrameOfReferenceUID")),
    ],
)
def test_a_link_that_an_anonymiser_broke_is_named_and_not_made_up(tmp_path, keyword, per_slice):
    slices = slices_of(axial(np.arange(1600).reshape(4, 20, 20)).image())
    for number, made in enumerate(slices):
        setattr(made, keyword, f"2.25.{number}" if per_slice else "")
    save_all(slices, tmp_path / "mr")
    source = Cases(tmp_path)[0].series("mr")
    first = write(axial(np.zeros((1, 20, 20))), tmp_path / "out", source=source)[0]
    (caution,) = lost_links(source, Identity())
    assert keyword in caution
    assert ("RelatedSeriesSequence" in first) == (keyword == "FrameOfReferenceUID")
    assert first.get(keyword) not in ("", "2.25.0")
    assert dciodvfy_errors(tmp_path / "out/CT0001.dcm") == []


@pytest.mark.parametrize("stated", [None, "FFP"])
def test_a_position_that_the_mr_does_not_state_is_not_guessed(export, tmp_path, stated):
    write_series(export.mr, tmp_path / "case/mr", PatientPosition="")
    model = SyntheticCT(export.settings["checkpoint"], patient_position=stated, allow_failed=True)
    folder = model.write(tmp_path / "case", export.out).path
    assert read_ct_slices(folder)[0].PatientPosition == (stated or "")
    assert "no PatientPosition" in json.loads((folder.parent / "qa.json").read_text())["cautions"][0]


def test_a_dicom_folder_that_no_result_wrote_is_never_removed(head_cases, head_run, tmp_path):
    case = shutil.copytree(head_cases / "p0", tmp_path / "p0")
    (case / "dicom").mkdir()
    (case / "dicom/raw").touch()
    settings = {"dataset_dir": case, "checkpoint": head_run / "model.pt", "output_dir": tmp_path}
    for _ in range(2):
        run_bundle("inference", **settings)
    assert "is not an earlier result" in failure("inference", output_format="dicom", **settings)
    assert (case / "dicom/raw").exists()


def test_the_api_labels_no_second_case_with_one_identity(head_cases, head_run, tmp_path):
    model = SyntheticCT(head_run / "model.pt", patient_id="007")
    model.write(head_cases / "p0", tmp_path)
    with pytest.raises(InputError, match="as one patient"):
        model.write(head_cases / "p1", tmp_path)
