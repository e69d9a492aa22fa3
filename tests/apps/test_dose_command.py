import json
import shutil

import numpy as np
import pytest
from pydicom.uid import RTDoseStorage, generate_uid

from custom_transforms import SimplifyCTd
from custom_transforms.ct_body import masked_ct
from custom_transforms.geometry.axial import Axial
from synthetic_ct.apps.cli import main
from synthetic_ct.data.phantoms import abdomen_phantom
from synthetic_ct.io import write_nifti
from tests.dicom_files import FRAME, circle, dataset, save, write_series, write_structures
from tests.helpers import table
from tests.plans import beam, proton_beam, write_plan
from tests.scoring import block, page, run, summary


def write_dose(path, gain=1.0, step_mm=2.0, descending=False, **attributes):
    """A dose that rises from 40 to 60 Gy over the 40 mm towards the head."""
    levels = np.arange(0, 40.1, step_mm)[:: -1 if descending else 1]
    size = len(levels)
    dose = np.broadcast_to(gain * (40 + levels / 2)[:, None, None], (size, size, size))
    made = dataset(
        **{
            "FrameOfReferenceUID": FRAME,
            "DoseUnits": "GY",
            "DoseType": "PHYSICAL",
            "DoseSummationType": "PLAN",
        }
        | attributes,
        SOPClassUID=RTDoseStorage,
        SOPInstanceUID=generate_uid(),
        Modality="RTDOSE",
        DoseGridScaling=1e-6,
        ImagePositionPatient=[0, 0, levels[0]],
        ImageOrientationPatient=[1, 0, 0, 0, 1, 0],
        PixelSpacing=[step_mm] * 2,
        GridFrameOffsetVector=list(levels - levels[0]),
        NumberOfFrames=size,
        Rows=size,
        Columns=size,
        SamplesPerPixel=1,
        PhotometricInterpretation="MONOCHROME2",
        PixelRepresentation=0,
        BitsAllocated=32,
        BitsStored=32,
        HighBit=31,
        PixelData=(dose * 1e6).round().astype("<u4").tobytes(),
    )
    save(made, path)


def planned_case(root, name, **on_sct):
    write_dose(root / "cases" / name / "dose.dcm")
    write_dose(root / "sct" / name / "dose.dcm", **on_sct)
    shapes = {("Boost $x$", "PTV"): [circle(20, 20, z, 8) for z in range(10, 31, 2)]}
    write_structures(root / "cases" / name / "structures.dcm", shapes)


def test_planned_doses_on_different_grids_give_gamma_dvh_and_equivalence(tmp_path):
    for name, gain in (("a", 1.002), ("b", 1.003), ("c", 1.004)):
        planned_case(tmp_path, name, gain=gain, step_mm=2.5, descending=True)
    run("dose", tmp_path, "--tolerance", "min_patients=3", "--patient-pattern", ".")
    assert [float(row["d50_difference_percent"]) for row in table(tmp_path / "out/dvh.csv")] == pytest.approx(
        [0.2, 0.3, 0.4], abs=0.005
    )
    assert {row["gamma_1_1"] for row in table(tmp_path / "out/cases.csv")} == {"100.0"}
    assert "equivalent (p 0.003)" in page(tmp_path)
    assert summary(tmp_path)["facts"]["Target of the dose figures"] == "Boost $x$"
    assert summary(tmp_path)["conclusion"] == "met"
    run("dose", tmp_path, "--prescription", "100", "--tolerance", "min_patients=3")
    assert "equivalent (p" not in page(tmp_path)  # their files have one PatientID
    assert summary(tmp_path)["conclusion"] == "too few patients"
    assert float(table(tmp_path / "out/dvh.csv")[0]["d50_ct_percent"]) == pytest.approx(50, abs=0.1)


@pytest.mark.parametrize(
    ("attributes", "cause"),
    [
        ({"FrameOfReferenceUID": "1.2.3"}, "frame of reference"),
        ({"DoseUnits": "RELATIVE"}, "dose unit: GY on the CT, RELATIVE"),
        ({"DoseSummationType": "BEAM"}, "summation type"),
    ],
)
def test_doses_that_cannot_be_compared_are_refused(tmp_path, attributes, cause):
    planned_case(tmp_path, "a", **attributes)
    with pytest.raises(SystemExit, match=f"case a: its two doses differ in {cause}"):
        run("dose", tmp_path)
    assert not (tmp_path / "out").exists()


def test_one_dose_that_was_exported_twice_is_refused(tmp_path):
    planned_case(tmp_path, "a")
    with pytest.raises(SystemExit, match="the same in every voxel"):
        run("dose", tmp_path)


def test_rt_objects_are_found_under_a_planning_systems_names_and_every_structure_is_accounted_for(tmp_path):
    write_dose(tmp_path / "cases/a/RD.1.2.3.dcm", step_mm=4)
    write_dose(tmp_path / "cases/a/RD.1.2.4.dcm", gain=0.5, DoseSummationType="BEAM")
    write_dose(tmp_path / "sct/a/export/RD.1.2.5.dcm", gain=1.01)
    shapes = {
        ("PTV", "PTV"): [circle(20, 20, z, 8) for z in range(10, 31)],
        ("Lens", "ORGAN"): [circle(10, 10, z, 1) for z in (29.5, 30.5)],  # between the voxels' centres
        ("Couch", "SUPPORT"): [circle(20, 90, z, 5) for z in (20, 21)],
        ("Garbled", "ORGAN"): [np.zeros(10)],
    }
    write_structures(tmp_path / "cases/a/RS.1.2.6.dcm", shapes)
    run("dose", tmp_path, "--prescription", "100")
    rows = {row["structure"]: row for row in table(tmp_path / "out/dvh.csv")}
    assert float(rows["Lens"]["d50_ct_percent"]) == pytest.approx(55, abs=0.1)
    assert float(rows["Lens"]["d50_difference_percent"]) == pytest.approx(0.55, abs=0.01)
    garbled, couch = json.loads((tmp_path / "out/summary.json").read_text())["cautions"]
    assert "'Garbled' has no DVH" in garbled
    assert "'Couch' has no DVH" in couch


def test_one_dose_without_the_other_is_refused(tmp_path):
    planned_case(tmp_path, "a")
    (tmp_path / "sct/a/dose.dcm").unlink()
    with pytest.raises(SystemExit, match="for its CT only"):
        run("dose", tmp_path)


def test_a_six_level_sct_is_set_beside_the_simplified_ct_and_the_couch_is_in_neither(tmp_path):
    pytest.importorskip("pydosert")
    phantom = abdomen_phantom(0, (6, 4, 4))
    phantom.write(tmp_path / "cases/a")
    (tmp_path / "sct/a").mkdir(parents=True)
    simplified = SimplifyCTd().simplified_hu(masked_ct(Axial.of(phantom.ct), Axial.of(phantom.body)).image())
    write_nifti(Axial(simplified.numpy(), phantom.ct.affine.numpy()).image(), tmp_path / "sct/a/sct.nii")
    write_dose(tmp_path / "cases/a/RD.1.2.3.dcm")
    run("dose", tmp_path, "--angles", "180")
    assert "RTDOSE on the CT is not used" in (tmp_path / "out/summary.json").read_text()
    on_sct, on_simplified = table(tmp_path / "out/gamma.csv")
    assert on_simplified == on_sct | {"image": "simplified CT"}
    assert float(on_sct["gamma_3_3"]) > 97
    assert table(tmp_path / "out/cases.csv")[0]["mae_hu"] == "0.0"
    assert "from the simplified CT" in summary(tmp_path)["tolerances"][0]["test"]
    assert "pencil beam" in (tmp_path / "out/report.html").read_text(encoding="utf-8")


def block_case(root, *beams, ct_hu=None, **plan):
    write_plan(root / "cases/a/RP.1.dcm", *beams, **plan)
    write_series(block(100), root / "sct/a/dicom", "CT")
    if ct_hu is None:
        write_series(block(-500) + 1000, root / "cases/a/mr")
    else:
        write_series(block(ct_hu), root / "cases/a/ct", "CT")


FROM_THE_LEFT = {"GantryAngle": 90, "IsocenterPosition": [36, 46, 46]}  # 50 mm deep


def test_with_no_ct_the_plan_is_calculated_on_the_sct_and_on_water(tmp_path):
    pytest.importorskip("pydosert")
    block_case(tmp_path, beam(first=FROM_THE_LEFT))
    shapes = {("PTV", "PTV"): [circle(36, 46, z, 6) for z in range(40, 53, 4)]}
    write_structures(tmp_path / "cases/a/RS.1.dcm", shapes)
    run("dose", tmp_path, "--tolerance", "against_water_percent=1")
    (depth,) = table(tmp_path / "out/depth.csv")
    assert (depth["reference"], float(depth["isocentre_depth_mm"])) == ("water", pytest.approx(50, abs=0.1))
    assert float(depth["isocentre_difference_mm"]) == pytest.approx(0.09 * 50, abs=0.1)
    against_water = summary(tmp_path)["tolerances"][0]
    assert against_water["result"] == "not met"
    assert -2.1 < against_water["value"] < -1.4  # 4.5 mm more water, at about 4% a centimetre


def test_a_proton_plan_gives_depths_beside_waters_and_no_dose(tmp_path):
    block_case(tmp_path, proton_beam(**FROM_THE_LEFT), ct_hu=-100)
    with pytest.raises(SystemExit, match=r"beam 1 has proton radiation.*--no-dose"):
        run("dose", tmp_path)
    run("dose", tmp_path, "--no-dose")
    (depth,) = table(tmp_path / "out/depth.csv")
    names = ("isocentre_depth_mm", "isocentre_difference_mm", "water_isocentre_difference_mm")
    assert [float(depth[name]) for name in names] == pytest.approx([46.5, 8, 3.5], abs=0.1)
    assert not (tmp_path / "out/gamma.csv").exists()


def test_with_no_ct_an_sct_of_water_meets_no_tolerance(tmp_path):
    block_case(tmp_path, beam(first=FROM_THE_LEFT))
    shutil.rmtree(tmp_path / "sct/a")
    main(["predict", str(tmp_path / "cases"), str(tmp_path / "sct"), "--water"])
    with pytest.raises(SystemExit, match="water would be compared with itself"):
        run("dose", tmp_path)
    assert summary(tmp_path)["conclusion"] == "not met"
    assert "no model" in summary(tmp_path)["facts"]["Model"]


def test_a_beam_through_a_cut_face_is_named_and_a_hole_in_the_body_is_water(tmp_path):
    from_the_right = FROM_THE_LEFT | {"GantryAngle": 270}
    block_case(tmp_path, proton_beam(**FROM_THE_LEFT), proton_beam(**from_the_right))
    ct = Axial.of(block(0))
    ct = Axial(ct.voxels[..., :-4], ct.affine)
    body = ct.voxels == 0
    body[..., 4:-4, 4:6] = False
    for role, voxels in {"ct": ct.voxels, "body": body}.items():
        write_nifti(Axial(voxels, ct.affine).image(), tmp_path / f"cases/a/{role}.nii")
    run("dose", tmp_path, "--no-dose", "--radius", "8")
    (caution,) = (each for each in summary(tmp_path)["cautions"] if "beams enter" in each)
    assert caution.endswith("(1): a.")
    assert float(table(tmp_path / "out/depth.csv")[1]["water_isocentre_difference_mm"]) == 0


def test_a_plan_in_another_frame_is_refused(tmp_path):
    block_case(tmp_path, beam(first=FROM_THE_LEFT), frame="1.2.3")
    with pytest.raises(SystemExit, match="RTPLAN is in another frame of reference"):
        run("dose", tmp_path, "--no-dose")


def test_a_planning_systems_dose_in_water_is_the_baseline_or_with_no_ct_the_reference(tmp_path):
    for name in ("paired", "mr_only"):
        planned_case(tmp_path, name, gain=1.01)
        write_dose(tmp_path / "sct" / name / "water.dcm", gain=1.05)
    (tmp_path / "cases/mr_only/dose.dcm").unlink()
    run("dose", tmp_path)
    alone, paired = table(tmp_path / "out/dvh.csv")
    assert alone["image"] == "sCT against water"
    found = (
        alone["dmean_difference_percent"],
        *(paired[f"{w}dmean_difference_percent"] for w in ("", "water_")),
    )
    assert list(map(float, found)) == pytest.approx([100 * (1.01 / 1.05 - 1), 1, 5], abs=0.01)


def test_a_ct_is_as_deep_as_itself_however_its_skin_fades(tmp_path):
    block_case(tmp_path, proton_beam(**FROM_THE_LEFT))
    ct = Axial.of(block(0))
    ct.voxels[..., 2:-2, 2:-2, -2] = -600
    for folder in ("cases/a/ct", "sct/a/dicom"):
        shutil.rmtree(tmp_path / folder, ignore_errors=True)
        write_series(ct.image(), tmp_path / folder, "CT")
    run("dose", tmp_path, "--no-dose")
    (depth,) = table(tmp_path / "out/depth.csv")
    assert float(depth["isocentre_difference_mm"]) == pytest.approx(0, abs=0.01)
