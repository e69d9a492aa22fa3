import logging
import shutil
from dataclasses import replace
from itertools import islice

import numpy as np
import pytest
import torch
from monai.transforms import Compose

from custom_transforms.geometry.axial import Axial
from synthetic_ct.configs import open_workflow
from synthetic_ct.data import Patches
from synthetic_ct.data.network_input import NetworkInput
from synthetic_ct.data.phantoms import Phantom, head_phantom
from synthetic_ct.io import read_mask, read_mr, write_nifti
from tests.helpers import HEAD, TINY, cropped, disc, image


def batches_of(cases, *overlays, **settings):
    workflow = open_workflow(
        HEAD, ["train", *overlays], dataset_dir=cases, output_dir=cases.parent / "run", **(TINY | settings)
    )
    batches = workflow.trainer.batches
    assert batches.dataset.prepare() == []
    return batches


def epoch(batches, number=0):
    drawn = list(islice(batches.after(number * len(batches)), len(batches)))
    return {key: torch.cat([batch[key] for batch in drawn]) for key in drawn[0]}


def test_the_complete_mr_is_the_input_plus_the_back_of_the_head(head_cases):
    drawn = epoch(batches_of(head_cases))
    mr, complete, ct = drawn["inputs"], drawn["complete_mr"], drawn["ct"]
    seen = (mr > 0) & (complete > 0)
    assert (mr[seen] == complete[seen]).float().mean() > 0.98
    rows_lost = (complete > 0).any(dim=3).sum(dim=2) - (mr > 0).any(dim=3).sum(dim=2)
    assert 0.5 < (rows_lost > 0).float().mean() < 0.85  # the head is cut; the neck and shoulders are not
    assert rows_lost.max() <= 8
    assert (ct[(complete > 0) & (mr == 0)] > 0.3).float().mean() > 0.6


def test_cyclegan_full_sees_no_cut(head_cases):
    drawn = epoch(batches_of(head_cases, "cyclegan_full"))
    assert torch.equal(drawn["inputs"], drawn["complete_mr"])


def test_nothing_behind_the_cut_reaches_the_networks_input(tmp_path):
    inputs = []
    for name, back_signal in (("plain", 100.0), ("bright", 300.0)):
        body = disc(40, size=110)[None]
        mr = np.random.default_rng(0).uniform(50, 150, body.shape) * body
        mr[:, 88:] = back_signal * body[:, 88:]
        if name == "bright":
            mr[:, 90:106, 20:90] = back_signal
        for case in "ab":
            images = (mr, np.where(body, 0.0, -1000), body)
            Phantom(*(image(voxels, (2, 2, 2)) for voxels in images)).write(tmp_path / name / case)
        settings = {
            "truncation_mm": [20, 20],
            "spacing_mm": 2.0,
            "patch_size": [128, 96],
            "complete_only": False,
            "augmentation": [],
        }
        inputs.append(epoch(batches_of(tmp_path / name, **settings))["inputs"])
    assert torch.equal(*inputs)


def test_an_epoch_has_each_slice_once_and_the_next_has_new_cuts(head_cases):
    batches = batches_of(head_cases)
    first, second = epoch(batches), epoch(batches, 1)
    assert len(first["inputs"]) == len(batches.dataset) > 80
    assert len(first["complete_mr"].flatten(1).unique(dim=0)) == len(first["inputs"])
    assert first["inputs"].count_nonzero() != second["inputs"].count_nonzero()
    resumed = list(islice(replace(batches, num_workers=3).after(len(batches) - 2), 9))
    assert torch.equal(
        torch.cat([batch["inputs"] for batch in resumed]),
        torch.cat([first["inputs"][-2:], second["inputs"][:7]]),
    )


def test_several_patches_a_slice_fill_an_epoch_from_fewer_slices(head_cases):
    batches = batches_of(head_cases, **{"train#dataset#patches_per_slice": 3})
    stacks = batches.dataset.stacks(np.random.default_rng(0))
    assert sum(len(stack.usable) for stack in stacks) == len(epoch(batches)["ct"]) == len(batches.dataset)
    assert sum(len(set(stack.usable)) for stack in stacks) < 0.45 * len(batches.dataset)


@pytest.mark.parametrize("unpaired", [False, True])
def test_each_contour_goes_with_its_own_image(head_cases, unpaired):
    drawn = epoch(batches_of(head_cases, "contour", unpaired=unpaired))
    drawn["ct_contour"] = drawn["ct_inputs" if unpaired else "inputs"][:, 1:]

    def overlap(image, contour):
        tissue, contour = drawn[image] > 0.2, drawn[contour] > 0
        return (tissue & contour).sum() / (tissue | contour).sum()

    assert overlap("complete_mr", "contour") > 0.85
    assert overlap("ct", "ct_contour") > 0.85
    assert (overlap("ct", "contour") < 0.7) == unpaired


def test_a_really_truncated_mr_is_left_out_by_name_unless_the_loss_is_paired(head_cases, tmp_path, caplog):
    cases = shutil.copytree(head_cases, tmp_path / "cases")
    for case in cases.iterdir():
        write_nifti(
            cropped(read_mr(case / "mr.nii.gz"), read_mask(case / "body.nii.gz"), 20), case / "mr.nii.gz"
        )
    published = open_workflow(
        HEAD, ["train"], dataset_dir=cases, output_dir=tmp_path / "run", **TINY
    ).train_dataset
    logging.getLogger("synthetic_ct").addHandler(caplog.handler)
    published.prepare()
    assert len(published) == 0
    assert "Left out case p" in caplog.text

    kept = batches_of(cases, "tuned").dataset.prepared
    assert len(kept) == 4
    mr, ct = (Axial.of(kept[0].load()[key]).voxels[0] for key in ("mr", "ct"))
    assert (ct[:, ~mr.any(axis=(0, 2))] > 0).sum() > 100


def test_slices_that_the_ct_does_not_reach_are_not_trained_on(tmp_path):
    for case in "ab":
        phantom = head_phantom(0, (12, 4, 4))
        lower = {
            key: Axial(Axial.of(value).voxels[:, :15], value.affine.numpy()).image()
            for key, value in {"ct": phantom.ct, "body": phantom.body}.items()
        }
        replace(phantom, ct=lower["ct"], body=lower["body"]).write(tmp_path / case)
    assert batches_of(tmp_path).dataset.prepared[0].facts["slices"] == {"axial": list(range(15))}


def test_a_head_gets_one_patch_and_shoulders_get_patches_that_overlap_by_half():
    patches, body = Patches(size=[64, 64], room_behind_mm=10), np.zeros((200, 200), bool)
    body[40:78, 76:116] = True
    assert patches.corners(body, row_mm=1) == [(32, 64)]
    body[40:78, 20:148] = True
    assert patches.corners(body, row_mm=1) == [(32, 20), (32, 52), (32, 84)]


def test_a_ct_that_ends_with_a_cut_off_mr_teaches_nothing_behind_the_cut(tmp_path):
    phantom = head_phantom(0, (12, 4, 4))
    for case in "ab":
        Phantom(*(cropped(each, phantom.body, 20) for each in (phantom.mr, phantom.ct, phantom.body))).write(
            tmp_path / "c" / case
        )
    data = batches_of(tmp_path / "c", "tuned").dataset.prepared[0].load()
    rows = cropped(phantom.mr, phantom.body, 20).shape[2]
    assert Axial.of(data["uncovered"]).voxels[0, 15:18, rows:].all()


def test_a_cut_through_the_shoulders_alone_leaves_the_head_complete(tmp_path):
    phantom = head_phantom(0, (12, 4, 4))
    phantom.mr[:, :3, 46:] = 0
    for case in "ab":
        phantom.write(tmp_path / "c" / case)
    assert len(batches_of(tmp_path / "c").dataset) > 15


@pytest.mark.parametrize(("slice_mm", "expected"), [(1, [0, 2, 5, 9]), (3, [3, 4, 5, 7]), (20, [4, 4, 5, 6])])
def test_neighbours_lie_at_their_distance_and_at_least_a_slice_away(slice_mm, expected):
    slices = Patches(size=[16, 16], neighbours_mm=[-6, -3, 6]).mr_slices(10, slice_mm)
    assert slices[[1, 2, 0, 3], 5].tolist() == expected


@pytest.mark.parametrize("slice_mm", [2, 4])
def test_the_last_digits_of_a_header_do_not_choose_the_neighbours(slice_mm):
    patches = Patches(size=[16, 16], neighbours_mm=[-6, -3, 3, 6])
    assert np.array_equal(*(patches.mr_slices(10, slice_mm + error) for error in (-1e-5, 1e-5)))


def test_training_and_inference_give_a_network_the_same_neighbours(tmp_path):
    body = np.stack([disc(12, size=32)] * 20)
    mr = body * (100.0 + np.arange(20).clip(max=15) ** 2)[:, None, None]
    for case in "ab":
        images = (mr, np.where(body, mr - 100, -1000), body)
        Phantom(*(image(voxels, (3, 4, 4)) for voxels in images)).write(tmp_path / "cases" / case)
    settings = TINY | {
        "augmentation": [],
        "artefacts": [],
        "end_slices": 0,
        "neighbours_mm": [-6, 3],
        "batch_size": 4,
        "patches_per_slice": 1,
    }
    workflow = open_workflow(
        "unet_abdomen_sct",
        ["train", "tuned"],
        dataset_dir=tmp_path / "cases",
        output_dir=tmp_path,
        **settings,
    )
    batches, parts = workflow.trainer.batches, workflow.parser.get_parsed_content
    assert batches.dataset.prepare() == []
    data = Compose(parts("preprocessing"))(parts("grid")({"mr": image(mr, (3, 4, 4))}))
    seen = NetworkInput.of(data, ["mr"], parts("patches"))
    in_use = parts("train#inferer")(seen, lambda patches: patches)[..., 16, 16].T
    in_training = epoch(batches)["inputs"][..., 32, 24].numpy()
    assert in_use[5] == pytest.approx(np.array([125, 109 - 125, 136 - 125]) / 325)
    assert np.unique(in_training.round(4), axis=0) == pytest.approx(np.unique(in_use.round(4), axis=0))
