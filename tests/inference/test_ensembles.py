import numpy as np
import pytest
import torch

from synthetic_ct.io import read_mask, read_volume
from tests.helpers import TINY, failure, infer, run_bundle, voxels


def with_output(source, target, change):
    weights = torch.load(source)
    change(weights["output.weight"], weights["output.bias"])
    torch.save(weights, target)
    return str(target)


def result(folder, name="sct"):
    return voxels(read_volume(folder / f"p0/{name}.nii.gz", may_be_flat=True))


def test_models_are_averaged_and_their_disagreement_is_the_sd(head_run, head_cases, tmp_path):
    higher = with_output(
        head_run / "model.pt", tmp_path / "b.pt", lambda _, bias: bias[:4].add_(100 * 2 / 4095)
    )
    settings = {"dataset_dir": head_cases / "p0", "precision": "fp32"}
    infer(checkpoint=head_run / "model.pt", output_dir=tmp_path / "one", **settings)
    infer(checkpoint=[str(head_run / "model.pt"), higher], output_dir=tmp_path / "two", **settings)
    tissue = voxels(read_mask(head_cases / "p0/body.nii.gz")) & (result(tmp_path / "one") > -400)
    assert np.median((result(tmp_path / "two") - result(tmp_path / "one"))[tissue]) == 50
    assert np.median(result(tmp_path / "two", "disagreement")[tissue]) == pytest.approx(100 / 2**0.5, abs=0.5)


def test_six_levels_are_averaged_by_probability_and_other_models_do_not_mix(head_run, head_cases, tmp_path):
    settings = {"bundle": "cgan_abdomen_ssct", "dataset_dir": head_cases}
    run_bundle("train", "tuned", output_dir=tmp_path, max_epochs=1, batch_size=32, **TINY, **settings)

    def believing(name, probabilities):
        logits = torch.tensor([*probabilities, 1]).log().repeat_interleave(4)
        return with_output(
            tmp_path / "model.pt", tmp_path / name, lambda weight, bias: (weight.zero_(), bias.copy_(logits))
        )

    # The mean HU and the mean logit would both choose 200.
    models = [
        believing("a.pt", [1e-9, 1e-9, 1e-9, 0.7, 0.3, 1e-9]),
        believing("b.pt", [1e-9, 1e-9, 1e-9, 1e-9, 0.1, 0.9]),
    ]
    settings |= {"dataset_dir": head_cases / "p0", "output_dir": tmp_path / "out"}
    infer(checkpoint=models, **settings)
    assert np.median(result(tmp_path / "out")[voxels(read_mask(head_cases / "p0/body.nii.gz"))]) == 600
    assert "was trained with the bundle" in failure(
        "inference", checkpoint=[models[0], str(head_run / "model.pt")], **settings
    )
