import json

import pytest

from custom_transforms.geometry.axial import Axial
from synthetic_ct.data.phantoms import head_phantom
from synthetic_ct.io import write_nifti
from tests.dicom_files import write_series
from tests.helpers import ORIENTATIONS, stored_as, table
from tests.scoring import block, page, run, summary


def test_score_takes_any_grid_and_format_and_the_synthrad_mask(tmp_path):
    phantom = head_phantom(0, (12, 4, 4))
    sct = Axial.of(phantom.ct + 30)
    finer = sct.affine @ [[1, 0, 0, 0], [0, 1, 0, 0], [0, 0, 1 / 3, -1 / 3], [0, 0, 0, 1]]
    for name in ("flipped", "finer", "dicom", "missing"):
        phantom.write(tmp_path / "cases" / name)
        (tmp_path / "sct" / name).mkdir(parents=True)
    write_nifti(stored_as(sct.image(), ORIENTATIONS[21]), tmp_path / "sct/flipped/sct.nii")
    write_nifti(Axial(sct.voxels.repeat(3, axis=3), finer).image(), tmp_path / "sct/finer/sct.nii.gz")
    write_series(sct.image(), tmp_path / "sct/dicom/dicom", "CT")
    write_nifti(phantom.body | True, tmp_path / "cases/flipped/mask.nii")
    with pytest.raises(SystemExit, match=r"case missing: .* must hold one sct"):
        run("score", tmp_path)
    rows = {row["case"]: row for row in table(tmp_path / "out/cases.csv")}
    assert float(rows["flipped"]["me_hu"]) == float(rows["dicom"]["me_hu"]) == pytest.approx(-30, abs=0.01)
    assert float(rows["finer"]["me_hu"]) == pytest.approx(-30, abs=0.01)
    assert float(rows["flipped"]["mask_mae_hu"]) == 30
    assert rows["dicom"]["mask_mae_hu"] == ""
    assert "so figures lack it" in (tmp_path / "out/report.html").read_text(encoding="utf-8")


def test_the_report_marks_a_failed_and_doubted_case_and_says_what_scanned_and_made_it(tmp_path):
    ct = block(30)
    ct[:, 8:12, 8:12, 8:12] = 1000
    scanner = {"Manufacturer": "Acme", "MagneticFieldStrength": 1.5, "SequenceName": "<fl3d>"}
    write_series(block(-500) + 1000, tmp_path / "cases/a/mr", **scanner)
    write_series(ct, tmp_path / "cases/a/ct", "CT")
    write_series(block(40), tmp_path / "sct/a/dicom", "CT")
    (tmp_path / "cases/a/case.json").write_text(json.dumps({"patient": None, "doubts": "skins differ"}))
    qa = {"verdict": "fail", "reasons": ["no skull"], "bundle": "b", "recipe": "r", "model_sha256": "1"}
    qa["filled_from"] = "planning CT"
    qa["parents"] = [{"bundle": "b", "recipe": "older", "sha256": "2"}]
    (tmp_path / "sct/a/qa.json").write_text(json.dumps(qa))
    run("score", tmp_path)
    (row,) = table(tmp_path / "out/cases.csv")
    assert (row["verdict"], row["reasons"], row["registration_doubts"]) == (
        "fail",
        "no skull",
        "skins differ",
    )
    names = ("soft_tissue_me_hu", "bone_me_hu", "water_soft_tissue_me_hu", "water_bone_me_hu")
    assert [float(row[name]) for name in names] == [-10, 960, 30, 1000]
    failed, seen, _ = summary(tmp_path)["tolerances"][-3:]
    assert (failed["beyond"], seen["result"]) == (["a"], "not measured")
    text = page(tmp_path)
    for words in (
        "Acme, 1.5 T, sequence &lt;fl3d&gt;",
        "the recipe older",
        "filled in from a planning CT",
        "verdict: fail; registration doubted",
    ):
        assert words in text
    assert text.index("Tolerances") < text.index("Signature") < text.index("<img")
    assert "Error by depth of cut" not in text
