"""What release 0.1.0 stored still opens. ``released/README.md`` says how each file was made."""

import csv
import json
import shutil

import numpy as np
import pytest
import torch
from ignite.engine import Events
from pydicom import dcmread

from synthetic_ct.api import SyntheticCT
from synthetic_ct.apps.cli import main
from synthetic_ct.configs import open_workflow
from synthetic_ct.io import read_volume
from tests.clinic import RELEASED, Clinic
from tests.helpers import HEAD, failure, infer, rescored, run_bundle, voxels

SMALL = {"spacing_mm": 6.0, "patch_size": [48, 48], "widths": [8, 8], "batch_size": 4, "precision": "fp32"}
SMALL |= {"max_validations": 4, "max_epochs": 40, "dataset_dir": RELEASED / "cases"}
GAN = {"widths": [4, 4], "discriminator_width": 1}
RUNS = {
    "head_tuned": (HEAD, ["train", "tuned"], {"neighbours_mm": [-30, 30], "max_epochs": 400}),
    "head_cycle": (HEAD, ["train", "contour"], GAN | {"learning_rate": 0.01}),
    "abdomen_tuned": ("unet_abdomen_sct", ["train", "tuned"], {"end_slices": 0}),
    "abdomen_cgan": ("cgan_abdomen_ssct", ["train"], GAN | {"end_slices": 0, "learning_rate": 0.02}),
}


def reopened(name, tmp_path, *overlays, **changes):
    bundle, configs, settings = RUNS[name]
    run = shutil.copytree(RELEASED / name, tmp_path / "run")
    return open_workflow(bundle, [*configs, *overlays], output_dir=run, **SMALL | settings | changes)


def state_at_first_step(workflow):
    seen, method = {}, workflow.trainer.method

    @workflow.trainer.on(Events.STARTED)
    def note():
        seen["weights"] = {key: value.clone() for key, value in method.state_dict().items()}
        seen["has_momentum"] = bool(method.optimizers[0].state)

    workflow.run()
    return seen


def assert_as_it_was(sct, name):
    then = read_volume(RELEASED / name / "sct.nii.gz")
    differs = np.abs(voxels(sct) - voxels(then)) > 1
    if "contour" in RUNS[name][1]:  # inside which that release erased, and we do not
        differs &= (voxels(then) > -1024) | (voxels(read_volume(RELEASED / "unseen/contour.nii.gz")) == 0)
    assert np.allclose(sct.affine, then.affine)
    assert not differs.any()


@pytest.mark.parametrize("name", RUNS)
def test_its_model_gives_the_same_ct(name):
    sct = SyntheticCT(RELEASED / name / "model.pt", precision="fp32").synthesize(RELEASED / "unseen").sct
    assert_as_it_was(sct, name)


def test_its_tuned_model_is_not_called_a_gan(tmp_path):
    infer(dataset_dir=RELEASED / "unseen", checkpoint=RELEASED / "head_tuned/model.pt", output_dir=tmp_path)
    assert json.loads((tmp_path / "unseen/qa.json").read_text())["recipe"].startswith("tuned.yaml")


def test_its_model_can_be_fine_tuned(tmp_path):
    model = RELEASED / "head_tuned/model.pt"
    settings = SMALL | RUNS["head_tuned"][2] | {"max_epochs": 1, "learning_rate": 0.0}
    run_bundle("train", "tuned", output_dir=tmp_path, pretrained=model, **settings)
    assert torch.equal(*(torch.load(file)["output.weight"][:4] for file in (model, tmp_path / "model.pt")))


@pytest.mark.parametrize("name", RUNS)
def test_its_run_packages_into_a_bundle_that_predicts_and_trains(name, tmp_path):
    run = shutil.copytree(RELEASED / name, tmp_path / "old")
    rescored(run / "model.pt", mae_hu=100.0)  # two of these tiny models are worse than water
    main(["package", str(run), str(tmp_path)])
    bundle = tmp_path / RUNS[name][0]
    model = SyntheticCT(bundle / "models/model.pt", config=bundle, precision="fp32")
    assert_as_it_was(model.synthesize(RELEASED / "unseen").sct, name)
    settings = {"output_dir": tmp_path / "run", "pretrained": bundle / "models/model.pt", "max_epochs": 1}
    open_workflow(bundle, ["train"], dataset_dir=RELEASED / "cases", **settings).run()
    assert (tmp_path / "run/model.pt").exists()


def test_its_model_that_is_worse_than_water_fails_and_is_not_packaged(tmp_path):
    result = SyntheticCT(RELEASED / "head_cycle/model.pt").synthesize(RELEASED / "unseen")
    assert (result.verdict, result.expected_mae_hu) == ("fail", 485)
    with pytest.raises(SystemExit, match="did not beat water"):
        main(["package", str(RELEASED / "head_cycle"), str(tmp_path)])


@pytest.mark.parametrize(("name", "is_unchanged"), [("head_cycle", False), ("abdomen_cgan", True)])
def test_its_unfinished_run_carries_on_with_its_weights_and_any_optimiser_that_is_unchanged(
    name, is_unchanged, tmp_path, capfd
):
    seen = state_at_first_step(reopened(name, tmp_path))
    torch.testing.assert_close(seen["weights"], dict(torch.load(RELEASED / name / "checkpoint.pt")["method"]))
    log = capfd.readouterr().err
    assert "at 75%" in log
    assert seen["has_momentum"] == ("recipe has changed" not in log) == is_unchanged
    assert torch.load(tmp_path / "run/checkpoint.pt")["finished"]


def test_its_run_says_so_if_the_recipe_has_changed_and_keeps_its_weights(tmp_path, capfd):
    seen = state_at_first_step(reopened("abdomen_tuned", tmp_path))
    stored = torch.load(RELEASED / "abdomen_tuned/checkpoint.pt")["method"]
    assert abs(seen["weights"].pop("tilt")) < 0.01
    for name, weight in seen["weights"].items():
        assert torch.equal(weight[:4] if ".output." in name else weight, stored[name])
    assert "The recipe has changed since" in (log := capfd.readouterr().err)
    assert "network_def, method)" in log


def test_its_run_still_refuses_another_fold_and_its_finished_one_is_left_alone(tmp_path):
    reopened("head_tuned", tmp_path).run()
    for file in ("model.pt", "checkpoint.pt"):
        assert (tmp_path / "run" / file).read_bytes() == (RELEASED / "head_tuned" / file).read_bytes()
    settings = SMALL | RUNS["head_tuned"][2] | {"output_dir": tmp_path / "run", "fold": 1}
    assert "fold was 0, and is now 1" in failure("train", "tuned", **settings)


def test_its_evaluation_can_be_compared(tmp_path):
    other = shutil.copytree(RELEASED / "evaluation", tmp_path / "other")
    main(["compare", str(tmp_path / "out"), str(RELEASED / "evaluation"), str(other)])
    rows = [
        row for row in csv.DictReader((tmp_path / "out/comparison.csv").open()) if row["score"] == "mae_hu"
    ]
    assert [(row["cases"], float(row["mean_difference"])) for row in rows] == [("2", 0)] * 2


def test_the_series_in_its_spool_is_delivered(tmp_path):
    shutil.copytree(RELEASED / "spool", tmp_path / "spool")
    with Clinic(SyntheticCT(RELEASED / "head_tuned/model.pt", allow_failed=True), tmp_path) as clinic:
        clinic.restart(keep_hours=1e9)
        assert clinic.settle()[-1]["event"] == "delivered"
        images = [dcmread(file) for file in clinic.stored()]
        assert clinic.node.spool.key_of(images[0]) == (key := "series-7e9f8f38eb681d494acf")
        images[0].PatientID = "another"
        assert clinic.node.spool.key_of(images[0]) != key
    assert [each.Modality for each in clinic.received] == ["CT"] * 10 + ["RTSTRUCT"]
