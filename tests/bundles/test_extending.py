"""The example in docs/extending.md, and what that page says of a user's own parts."""

import json
import re
import shlex
import sys
from pathlib import Path

import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from torch import nn

from synthetic_ct.api import SyntheticCT
from synthetic_ct.apps.cli import main
from synthetic_ct.configs import open_workflow
from synthetic_ct.data.phantoms import head_phantom
from synthetic_ct.model import ModelFile
from synthetic_ct.training import Loss
from tests.helpers import DIXON, HEAD, TINY, UNET, failure, infer, run_bundle, voxels

PAGE = Path(__file__).parents[2] / "docs/extending.md"


def test_the_manuals_example_adds_a_channel_a_loss_and_a_check(
    dixon_cases, unseen_dixon, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    blocks = re.findall(r"```\w+\n(.*?)```", PAGE.read_text(encoding="utf-8"), re.DOTALL)
    for block in blocks[:3]:
        Path(block.split()[1]).write_text(block.replace("review_hu: 2000", "review_hu: 100"))
    Path("CASES").symlink_to(dixon_cases)
    unseen_dixon.write(Path("NEW_CASES/p"))
    train, predict = (shlex.split(line)[1:] for line in blocks[3].splitlines())
    main([*train, *(f"--{name}={value}" for name, value in (DIXON | {"max_epochs": 15}).items())])
    main(predict)

    qa = json.loads(Path("OUT/p/qa.json").read_text())
    assert qa["inputs"] == ["mr", "mr_water", "mr_fat"]
    assert f"it reaches {qa['densest_hu']} HU, which is beyond our density table" in qa["reasons"]
    assert "Contrast(review_distance=6.0, fail_distance=7.0, trusted_distance=11.0)" in qa["checks"]
    assert EventAccumulator("RUN/tensorboard").Reload().Scalars("loss/edges")[-1].value > 0
    assert {name.split(".")[0] for name in torch.load("RUN/checkpoint.pt")["method"]} == {"generator", "tilt"}


def test_a_network_in_a_loss_passes_gradients_on_and_never_changes(head_cases, tmp_path):
    class Features(nn.Sequential):
        def forward(self, sct, ct):
            return (super().forward(sct) - super().forward(ct)).abs().mean()

    features = Features(nn.Conv2d(1, 2, 3), nn.BatchNorm2d(2))
    before = {name: value.clone() for name, value in features.state_dict().items()}
    settings = TINY | {"max_epochs": 1, "losses": [Loss(name="features", function=features)]}
    workflow = open_workflow(
        HEAD, ["train", "tuned"], dataset_dir=head_cases, output_dir=tmp_path, **settings
    )
    start = workflow.network_def.output.weight.detach().clone()
    workflow.run()
    torch.testing.assert_close(dict(features.state_dict()), before, rtol=0, atol=0)
    assert not torch.equal(torch.load(tmp_path / "model.pt")["output.weight"], start)


def test_a_paired_loss_added_to_the_cycle_needs_pairs_and_a_misspelt_image_is_named(tmp_path):
    loss = "+losses: [{_target_: synthetic_ct.training.Loss, name: g, function: '@loss', between: [sct, %s]}]"
    for image, message in (("ct", "unpaired cannot be used"), ("tc", "must be between two of mr, real_mr")):
        (overlay := tmp_path / "guide.yaml").write_text(loss % image)
        assert message in failure("train", overlay, unpaired=True, output_dir=tmp_path, **TINY)


def test_post_processing_is_a_list_of_transforms_that_never_see_the_truth(head_run, unseen_head, tmp_path):
    clip = "{_target_: ThresholdIntensityd, keys: sct, threshold: 300, above: false, cval: 300}"
    (overlay := tmp_path / "clip.yaml").write_text(f"+postprocessing: [{clip}]")
    sct = SyntheticCT(head_run / "model.pt", overlays=[overlay]).synthesize(unseen_head.mr).sct
    assert (sct.dtype, voxels(sct).max()) == (torch.int16, 300)
    overlay.write_text(f"+postprocessing: [{clip.replace('sct', 'ct')}]")
    unseen_head.write(tmp_path / "p")
    settings = {"dataset_dir": tmp_path / "p", "checkpoint": head_run / "model.pt", "output_dir": tmp_path}
    assert "Key `ct`" in failure("evaluate", overlay, **settings)


def test_thresholds_are_settings_and_no_checks_are_no_pass(head_run):
    def verdict(**settings):
        return (
            SyntheticCT(head_run / "model.pt", **settings)
            .synthesize(head_phantom(100, (12, 4, 4)).mr)
            .verdict
        )

    assert [verdict(), verdict(**{"outline#fail_dice": 1.0}), verdict(checks=[])] == [
        "pass",
        "fail",
        "review",
    ]
    with pytest.raises(ValueError, match="Outline's fail_dice must be a number"):
        verdict(**{"outline#fail_dice": "1e-1"})


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (
            "{_target_: ScaleIntensityRanged, keys: mr, a_min: 0, a_max: %s, b_min: 0, b_max: 1}",
            "a_max 1000, not 10",
        ),
        ("{_target_: Lambdad, keys: mr, func: '$lambda x: x / %s'}", "expression lambda x: x / 1000, not"),
        ("\"$[monai.transforms.ScaleIntensityRanged('mr', 0, %s)]\"", "0, 1000)], not"),
    ],
    ids=["argument", "expression", "list"],
)
def test_a_users_transform_must_have_the_arguments_of_training(head_cases, tmp_path, step, message):
    def overlay(value):
        (file := tmp_path / "own.yaml").write_text(
            f"preprocessing: [{{_target_: custom_transforms.MRBodyMaskd}}, {step % value}]"
        )
        return file

    run_bundle(
        "train", "tuned", overlay(1000), dataset_dir=head_cases, output_dir=tmp_path, max_epochs=1, **TINY
    )
    assert not re.search(r"_target_|\$", repr(ModelFile(tmp_path / "model.pt").record))
    settings = {"dataset_dir": head_cases / "p0", "checkpoint": tmp_path / "model.pt", "output_dir": tmp_path}
    assert message in failure("inference", overlay(10), **settings)
    infer(overlay(1000), **settings)
    assert (tmp_path / "p0/sct.nii.gz").exists()


def test_a_users_transform_sees_the_true_volume_in_training(head_cases, tmp_path):
    shown = []

    def spy(case):
        shown.append((case["mr"], case["ct"]))
        return case

    overlay = tmp_path / "own.yaml"
    overlay.write_text("+augmentation: ['@spy']\nspy: null")
    settings = TINY | {"neighbours_mm": [-12, 12], "spy": spy, "num_workers": 0}
    workflow = open_workflow(
        HEAD, ["train", "tuned", overlay], dataset_dir=head_cases, output_dir=tmp_path, **settings
    )
    batches = workflow.trainer.batches
    batches.dataset.prepare()
    assert next(batches.after(0))["inputs"].shape[1] == 3
    assert shown
    for mr, ct in shown:
        assert (mr.shape[:2], mr.pixdim[0]) == ((1, 25), 12)
        neck = voxels(ct)[5:8] > -400  # a cylinder, if its slices were posed alike
        assert (neck[0] & neck[1]).sum() > 0.85 * (neck[0] | neck[1]).sum()


def test_channels_are_never_left_in_the_scanners_units(dixon_cases, tmp_path):
    steps = [{"_target_": "custom_transforms.MRBodyMaskd"}, {"_target_": "ScaleIntensityd", "keys": "mr"}]
    settings = {
        "dataset_dir": dixon_cases,
        "output_dir": tmp_path,
        "channels": ["fat"],
        "preprocessing": steps,
    }
    assert "no step of preprocessing scales mr_fat" in failure("train", bundle=UNET, **settings)


def test_a_transform_that_moves_the_mr_and_leaves_a_channel_behind_is_refused(dixon_cases, tmp_path):
    turn = {"_target_": "Rotated", "keys": ["mr", "ct"], "angle": [0.2, 0, 0]}
    settings = DIXON | {"channels": ["water", "fat"], "augmentation": [turn]}
    message = failure("train", "tuned", bundle=UNET, dataset_dir=dixon_cases, output_dir=tmp_path, **settings)
    assert "moved only one of mr and mr_water" in message


class Through3D(nn.Sequential):
    def __init__(self):
        super().__init__(nn.Conv3d(1, 8, 3, padding=1), nn.BatchNorm3d(8), nn.Conv3d(8, 8, 3, padding=1))

    def forward(self, slices):
        return super().forward(slices[:, None]).mean(dim=(1, 2))[:, None]


def test_3d_layers_train_by_muon_and_have_their_batch_norm_frozen(head_cases, tmp_path):
    settings = TINY | {"patch_size": [16, 16], "max_epochs": 2, "batch_size": 1, "network_def": Through3D()}
    del settings["widths"]
    (overlay := tmp_path / "own.yaml").write_text("network_def: null")
    workflow = open_workflow(
        HEAD, ["train", "tuned", overlay], dataset_dir=head_cases, output_dir=tmp_path, **settings
    )
    workflow.run()
    method = workflow.trainer.method
    assert "momentum" in method.optimizers[0].state[method.generator[2].weight]
    assert method.generator[0].training
    assert not method.generator[1].training
