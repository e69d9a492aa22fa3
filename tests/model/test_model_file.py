import os

import pytest
import torch

from synthetic_ct.configs import open_workflow
from tests.helpers import HEAD, TINY, failure, infer, run_bundle


def edited(run, path, edit):
    weights = torch.load(run / "model.pt", weights_only=True)
    edit(weights, weights._metadata["synthetic_ct"])
    torch.save(weights, path)
    return path


def test_the_file_is_a_plain_state_dict_of_the_network_that_the_config_builds(head_run):
    weights = torch.load(head_run / "model.pt", weights_only=True)
    network = open_workflow(HEAD, ["inference"], checkpoint=head_run / "model.pt").network_def
    assert list(weights) == list(network.state_dict())
    assert "_target_" not in repr(weights._metadata)


def test_inference_takes_its_settings_from_the_file(synthesize):
    model = synthesize.model
    assert (model.grid.spacing_mm, model.patches.size, model.network.widths) == (
        4,
        [64, 48],
        [16, 24, 32, 32],
    )


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda weights, _: weights.pop("output.weight"), "does not fit this network"),
        (lambda weights, _: weights._metadata.clear(), "not a synthetic-ct model"),
        (lambda _, record: record.update(format_version=99), "format version 99"),
        (lambda _, record: record["model"].update(bundle="other"), "trained with the bundle other"),
        (lambda _, record: record["model"]["network"].update(name="os.getcwd"), "not part of synthetic-ct"),
    ],
)
def test_a_mismatched_file_gives_an_error_and_no_image(head_run, head_cases, tmp_path, edit, cause):
    checkpoint = edited(head_run, tmp_path / "model.pt", edit)
    assert cause in failure(
        "inference", dataset_dir=head_cases, checkpoint=checkpoint, output_dir=tmp_path / "out"
    )
    assert not (tmp_path / "out").exists()


def test_loading_runs_no_code(head_cases, tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    torch.save(MakesAFolder(), tmp_path / "model.pt")
    assert "holds more than weights" in failure(
        "inference", dataset_dir=head_cases, checkpoint=tmp_path / "model.pt"
    )
    assert not (tmp_path / "ran").exists()


def test_someone_elses_network_works_once_it_is_declared_at_inference_too(head_cases, tmp_path):
    network = "network_def: {_target_: torch.nn.Conv2d, in_channels: 1, out_channels: 1, kernel_size: 1}"
    (overlay := tmp_path / "own.yaml").write_text(network)
    settings = {key: value for key, value in TINY.items() if key != "widths"}
    run_bundle(
        "train", "tuned", overlay, dataset_dir=head_cases, output_dir=tmp_path, max_epochs=1, **settings
    )

    settings = {"dataset_dir": head_cases / "p0", "checkpoint": tmp_path / "model.pt", "output_dir": tmp_path}
    assert "Conv2d is not part of synthetic-ct" in failure("inference", **settings)
    infer(overlay, **settings)
    assert (tmp_path / "p0/sct.nii.gz").exists()
