"""Training on what a hospital has: pairs, MRs alone and CTs alone, as volumes or single slices."""

import csv
import json
from collections import Counter
from itertools import islice

import numpy as np
import pytest
import torch

from custom_transforms.geometry.axial import Axial
from synthetic_ct.api import SyntheticCT
from synthetic_ct.configs import open_workflow
from synthetic_ct.data import Cases, Folds
from synthetic_ct.data.phantoms import head_phantom
from synthetic_ct.io import write_nifti
from synthetic_ct.model import ModelFile
from tests.helpers import HEAD, TINY, UNET, cropped, failure, run_bundle, voxels

SETTINGS = TINY | {"patient_pattern": r"^[a-z]\d", "widths": [16, 24, 32], "sequence": "t1"}
SLICES = {"axial": np.s_[:, 33:34], "coronal": np.s_[:, :, 34:35], "sagittal": np.s_[..., 40:41]}


def write(folder, seed, roles=("mr", "ct", "body"), part=np.s_[:]):
    phantom = head_phantom(seed, (6, 4, 4))
    folder.mkdir(parents=True)
    for role in roles:
        whole = Axial.of(getattr(phantom, role))
        write_nifti(Axial(whole.voxels[part].copy(), whole.affine).image(), folder / f"{role}.nii.gz")


def train_briefly(folder):
    run_bundle(
        "train", "tuned", dataset_dir=folder / "cases", output_dir=folder / "run", max_epochs=1, **SETTINGS
    )


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mixed")
    for seed in range(4):
        for plane, part in SLICES.items():
            write(folder / f"p{seed}_{plane}", seed, part=part)
        write(folder / f"p{seed}_planning", seed, ["ct"])
    for seed in (4, 5):
        write(folder / f"m{seed}", seed, ["mr"])
    return folder


@pytest.fixture(scope="module")
def run(cases, tmp_path_factory):
    folder = tmp_path_factory.mktemp("mixed_run")
    run_bundle("train", "tuned", dataset_dir=cases, output_dir=folder, max_epochs=130, **SETTINGS)
    return folder


@pytest.fixture(scope="module")
def head():
    return head_phantom(100, (6, 4, 4))


def test_a_patient_stays_whole_and_only_cases_with_an_mr_validate(cases):
    for fold in range(2):
        folds = Folds(cases=Cases(cases), fold=fold, num_folds=2, patient_pattern=SETTINGS["patient_pattern"])
        training, validation = ([case.name for case in side] for side in (folds.training, folds.validation))
        assert not {name[:2] for name in training} & {name[:2] for name in validation}
        assert Counter(name[0] for name in validation) == {"p": 6, "m": 1}
        assert sum("planning" in name for name in training) == 2


def test_each_kind_gets_its_share_and_the_run_says_so(cases, tmp_path):
    batches = open_workflow(
        HEAD, ["train", "tuned"], dataset_dir=cases, output_dir=tmp_path, **SETTINGS
    ).trainer.batches
    assert batches.dataset.prepare() == []
    # 2 × √9 pairs, 2 × √1 MR and 1.5 × √3 CTs
    alone, pairs, cts = batches.dataset.uses()
    assert alone.startswith("1 case(s) with an MR alone teach the outline")
    assert alone.endswith("19% of the samples (axial, sagittal)")
    assert pairs.endswith("57% of the samples (axial, coronal, sagittal)")
    assert cts.startswith("3 case(s) with a CT alone teach the CT, from painted MRs, in 25%")
    lacks_ct = torch.cat([batch["lacks_ct"] for batch in islice(batches.after(0), 150)])
    assert lacks_ct.float().mean() == pytest.approx(0.19, abs=0.03)


def test_the_published_methods_name_the_cases_that_they_cannot_use(cases, tmp_path):
    assert "it is a coronal slice" in failure("train", dataset_dir=cases, output_dir=tmp_path, **TINY)
    message = failure("train", "cpu", bundle=UNET, dataset_dir=cases, output_dir=tmp_path)
    assert (
        "it has no ct image, and this recipe does not learn from an MR alone, as tuned.yaml does" in message
    )


def test_a_cyclegan_needs_real_mrs(tmp_path):
    write(tmp_path / "cases/c0", 0, ["ct"])
    message = failure("train", dataset_dir=tmp_path / "cases", output_dir=tmp_path / "run", **TINY)
    assert "a cycleGAN needs real MRs" in message


def test_a_model_of_slices_and_unpaired_volumes_draws_and_restores_a_whole_head(run, head):
    model, body = SyntheticCT(run / "model.pt"), voxels(head.body)
    sct, ct = voxels(model.synthesize(head.mr).sct), voxels(head.ct)
    assert sct.shape == ct.shape
    assert np.abs(sct - ct)[body].mean() < 0.95 * np.abs(ct[body]).mean()
    short = cropped(head.mr, head.body, 20)
    assert (
        voxels(model.synthesize(short).inferred)[:, voxels(short).shape[1] :].sum()
        > 0.4 * body[:, voxels(short).shape[1] :].sum()
    )


def test_a_single_slice_of_any_plane_is_predicted_on_its_own_grid_and_scored(run, tmp_path):
    for plane, part in SLICES.items():
        write(tmp_path / "cases" / plane, 100, part=part)
    write(tmp_path / "cases/alone", 101, ["mr"])
    model = SyntheticCT(run / "model.pt")
    assert model.write(tmp_path / "cases/coronal", tmp_path).sct.shape == (1, 50, 1, 80)

    settings = {"dataset_dir": tmp_path / "cases", "checkpoint": run / "model.pt", "truncation_mm": [20]}
    run_bundle("evaluate", output_dir=tmp_path / "out", **settings)
    rows = {row["case"]: row for row in csv.DictReader((tmp_path / "out/cases.csv").open())}
    assert [rows[plane]["cut"] for plane in SLICES] == ["simulated", "none", "simulated"]
    assert all(float(rows[plane]["mae_hu"]) < 200 for plane in SLICES)
    assert rows["alone"]["mae_hu"] == ""
    assert float(rows["alone"]["truncated_dice"]) > 0.6
    assert 0 < float(rows["alone"]["truncated_roughness_mm"]) < 4
    assert "With no CT" in json.loads((tmp_path / "out/summary.json").read_text())["cautions"][0]


def test_a_model_of_mid_head_slices_does_not_pass_a_whole_head(cases, head, tmp_path):
    for case in cases.glob("*_axial"):
        (tmp_path / "cases").mkdir(exist_ok=True)
        (tmp_path / "cases" / case.name).symlink_to(case)
    train_briefly(tmp_path)
    assert list(ModelFile(tmp_path / "run/model.pt").record["training"]["cohort"]["planes"]) == ["axial"]
    reasons = SyntheticCT(tmp_path / "run/model.pt").synthesize(head.mr).reasons
    assert any(reason.startswith("no training pair showed the top of the head: see") for reason in reasons)
    write(tmp_path / "sagittal", 100, part=SLICES["sagittal"])
    result = SyntheticCT(tmp_path / "run/model.pt").synthesize(tmp_path / "sagittal")
    assert (result.verdict, result.reasons[0]) == ("fail", "the model never learnt sagittal slices")


def test_a_model_from_cts_alone_says_that_it_was_never_validated(head, tmp_path):
    write(tmp_path / "cases/c0", 0, ["ct"])
    train_briefly(tmp_path)
    result = SyntheticCT(tmp_path / "run/model.pt").synthesize(head.mr)
    assert "the model was never validated on real pairs" in result.reasons


def test_mrs_alone_are_not_enough(tmp_path):
    write(tmp_path / "cases/m0", 0, ["mr"])
    settings = {"dataset_dir": tmp_path / "cases", "output_dir": tmp_path / "run"} | SETTINGS
    assert "no training case has a CT" in failure("train", "tuned", **settings)
