from pathlib import Path

import pytest

from synthetic_ct.data import Case, Cases, Folds
from synthetic_ct.errors import InputError


def lay_out(root, *files):
    for file in files:
        (root / file).parent.mkdir(parents=True, exist_ok=True)
        (root / file).touch()
    return root


def test_a_synthrad_download_has_its_patients_as_cases_and_no_body(tmp_path):
    lay_out(tmp_path, "1HNA001/mr.mha", "1HNA001/mask.mha", "1HNA002/MR.NII.GZ", "overviews/a.png", ".git/x")
    cases = list(Cases(tmp_path))
    assert [(case.name, case.find("mr").name) for case in cases] == [
        ("1HNA001", "mr.mha"),
        ("1HNA002", "MR.NII.GZ"),
    ]
    assert cases[0].find("body") is None


@pytest.mark.parametrize(
    ("path", "name"), [("ann", "ann"), ("ann/mr.nii", "ann"), ("ann/t1.v2.nii.gz", "t1.v2")]
)
def test_one_case_or_one_file_is_a_dataset(tmp_path, path, name):
    lay_out(tmp_path, "ann/mr.nii", "ann/t1.v2.nii.gz")
    assert [case.name for case in Cases(tmp_path / path)] == [name]


def test_results_inside_the_dataset_are_not_a_case(tmp_path):
    lay_out(tmp_path, "a/mr.nii", "out/a/sct.nii.gz")
    assert [case.name for case in Cases(tmp_path, output_dir=tmp_path / "out")] == ["a"]


def test_two_mrs_in_a_case_are_ambiguous(tmp_path):
    with pytest.raises(InputError, match=r"both mr\.mha and mr\.nii"):
        Case("a", lay_out(tmp_path, "mr.nii", "mr.mha")).find("mr")


def test_folds_hold_each_patient_out_once_with_all_their_scans():
    cases = [Case(f"p{patient}_day{day}", Path()) for patient in range(11) for day in range(3)]
    held_out = []
    for fold in range(5):
        folds = Folds(cases=cases, fold=fold, patient_pattern=r"p\d+")
        training, validation = (
            {case.name.split("_")[0] for case in side} for side in (folds.training, folds.validation)
        )
        assert not training & validation
        assert len(training | validation) == 11
        held_out += folds.validation
    assert sorted(case.name for case in held_out) == sorted(case.name for case in cases)


def test_one_patient_cannot_be_split():
    with pytest.raises(InputError, match="too few"):
        list(Folds(cases=[Case("a", Path())]).training)
