import csv
import os
import random
import shutil
import signal
import subprocess
import sys
import time

import pytest
import torch
from ignite.engine import Events

from synthetic_ct.configs import open_workflow
from synthetic_ct.errors import causes
from synthetic_ct.io import read_ct, write_nifti
from synthetic_ct.model import ModelFile
from tests.helpers import HEAD, TINY, config_files, failure, run_bundle

QUICK = TINY | {"max_epochs": 3, "batch_size": 16, "max_validations": 3}
KINDS = {
    "paired": (HEAD, ["train", "tuned"], QUICK),
    "cycle": (HEAD, ["train"], QUICK | {"discriminator_width": 4, "unpaired": True}),
    "cgan": ("cgan_abdomen_ssct", ["train"], QUICK | {"discriminator_width": 4, "end_slices": 0}),
}


def open_run(kind, cases, folder, **changes):
    bundle, configs, settings = KINDS[kind]
    return open_workflow(bundle, configs, dataset_dir=cases, output_dir=folder, **settings | changes)


def state_of(folder):
    return torch.load(folder / "checkpoint.pt", weights_only=True)


def assert_same_weights(first, second):
    torch.testing.assert_close(state_of(first)["method"], state_of(second)["method"], rtol=0, atol=0)
    torch.testing.assert_close(
        *(torch.load(folder / "model.pt") for folder in (first, second)), rtol=0, atol=0
    )


def words(kind, cases, folder, **changes):
    bundle, configs, settings = KINDS[kind]
    settings = (
        settings
        | changes
        | {"dataset_dir": cases, "output_dir": folder, "config_file": config_files(configs, bundle)}
    )
    return ["-m", "monai.bundle", "run", "training", *(f"--{key}={value}" for key, value in settings.items())]


@pytest.fixture(scope="module")
def finished(tmp_path_factory, head_cases):
    open_run("paired", head_cases, folder := tmp_path_factory.mktemp("finished")).run()
    return folder


@pytest.mark.parametrize("kind", KINDS)
def test_a_run_stopped_by_signals_ends_with_the_weights_of_an_unbroken_one(head_cases, tmp_path, kind):
    open_run(kind, head_cases, tmp_path / "whole").run()
    for iteration, number in ((3, signal.SIGTERM), (10, signal.SIGINT)):  # in an epoch, and at the end of one
        torch.manual_seed(0)
        workflow = open_run(kind, head_cases, tmp_path / "broken", num_workers=iteration % 4)
        workflow.trainer.add_event_handler(
            Events.ITERATION_STARTED(once=iteration), lambda _, n=number: signal.raise_signal(n)
        )
        with pytest.raises(SystemExit, match=str(128 + number)):
            workflow.run()
        assert state_of(tmp_path / "broken")["epochs"] == iteration / 5
    open_run(kind, head_cases, tmp_path / "broken").run()
    assert_same_weights(tmp_path / "whole", tmp_path / "broken")


def test_a_run_always_resumes_after_kill_9(head_cases, tmp_path):
    settings, rng = {"max_epochs": 12, "checkpoint_minutes": 0}, random.Random(0)
    command, checkpoint = (
        [sys.executable, *words("paired", head_cases, tmp_path / "killed", **settings)],
        tmp_path / "killed/checkpoint.pt",
    )
    for _ in range(3):
        before = checkpoint.stat().st_mtime_ns if checkpoint.exists() else None
        with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
            while process.poll() is None and (
                not checkpoint.exists() or checkpoint.stat().st_mtime_ns == before
            ):
                time.sleep(0.01)
            time.sleep(rng.uniform(0, 0.5))
            process.kill()
        assert process.returncode in (0, -signal.SIGKILL)
    for name in ("killed", "whole"):
        open_run("paired", head_cases, tmp_path / name, **settings).run()
    assert_same_weights(tmp_path / "whole", tmp_path / "killed")
    assert not list((tmp_path / "killed").glob(".partial*"))


def test_a_finished_run_is_left_alone_until_its_budget_is_raised(finished, head_cases, tmp_path):
    run, cases = shutil.copytree(finished, tmp_path / "run"), shutil.copytree(head_cases, tmp_path / "moved")
    open_run("paired", cases, run).run()
    assert all(
        (run / name).read_bytes() == (finished / name).read_bytes() for name in ("model.pt", "checkpoint.pt")
    )
    assert not (run / "cache").exists()
    open_run("paired", cases, run, max_epochs=4).run()
    assert state_of(run)["epochs"] == 4
    assert state_of(run)["seconds"] > state_of(finished)["seconds"]


def test_other_settings_or_data_are_refused_by_name(finished, head_cases, tmp_path):
    settings = QUICK | {
        "dataset_dir": shutil.copytree(head_cases, tmp_path / "cases"),
        "output_dir": shutil.copytree(finished, tmp_path / "run"),
    }
    assert "learning_rate was 0.005, and is now 0.1" in failure(
        "train", "tuned", learning_rate=0.1, **settings
    )
    write_nifti(read_ct(head_cases / "p1/ct.nii.gz") + 1, tmp_path / "cases/p1/ct.nii.gz")
    (tmp_path / "cases/p4").rename(tmp_path / "cases/p9")
    assert "(new: p9; missing: p4; changed: p1)" in failure("train", "tuned", **settings)


def test_a_model_with_no_checkpoint_is_never_overwritten(finished, head_cases, tmp_path):
    shutil.copy(finished / "model.pt", tmp_path)
    for fold in (0, "all"):
        assert "choose another output_dir" in failure(
            "train", "tuned", dataset_dir=head_cases, output_dir=tmp_path, fold=fold
        )


def test_a_loss_that_is_not_finite_ends_the_run_with_the_last_good_checkpoint(head_cases, tmp_path):
    workflow = open_run("paired", head_cases, tmp_path, checkpoint_minutes=0)
    workflow.trainer.add_event_handler(
        Events.ITERATION_STARTED(once=8), lambda engine: engine.state.batch["inputs"].fill_(torch.nan)
    )
    with pytest.raises(RuntimeError) as raised:
        workflow.run()
    assert "the paired loss stopped being finite in epoch 2" in str(list(causes(raised.value))[-1])
    assert state_of(tmp_path)["epochs"] == 7 / 5
    assert all(tensor.isfinite().all() for tensor in state_of(tmp_path)["method"].values())


def test_all_folds_hold_each_patient_out_once_and_the_best_is_chosen(head_cases, tmp_path):
    run_bundle(
        "train", "tuned", dataset_dir=head_cases, output_dir=tmp_path, fold="all", **QUICK | {"max_epochs": 1}
    )
    records = [ModelFile(tmp_path / f"fold_{fold}/model.pt").record["training"] for fold in range(5)]
    held_out = [scan for record in records for scan in record["scans"]["validation"]]
    assert len(set(held_out)) == len(held_out) == 10  # an MR and a CT each
    best = min(range(5), key=lambda fold: records[fold]["validation"]["mae_hu"])
    assert [row["best"] for row in csv.DictReader((tmp_path / "folds.csv").open())] == [
        str(fold == best) for fold in range(5)
    ]
    assert (tmp_path / "model.pt").read_bytes() == (tmp_path / f"fold_{best}/model.pt").read_bytes()


def torchrun(*command):
    launcher = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--master-addr=127.0.0.1",
    ]
    launcher += ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    environment = os.environ | {
        "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
        "CUDA_VISIBLE_DEVICES": "",
    }
    done = subprocess.run(
        [*launcher, *map(str, command)],
        capture_output=True,
        text=True,
        env=environment,
        timeout=280,
        check=False,
    )
    assert done.returncode == 0, done.stderr[-3000:]
    return done.stderr


@pytest.mark.parametrize("kind", KINDS)
def test_two_ranks_keep_identical_weights_and_validate_each_patient_once(head_cases, tmp_path, kind):
    dump = f"$torch.save(@method.state_dict(), '{tmp_path}/rank_%d.pt' % synthetic_ct.ranks.rank())"
    (overlay := tmp_path / "dump.yaml").write_text(f'imports: [$import synthetic_ct]\nfinalize: ["{dump}"]')
    bundle, configs, _ = KINDS[kind]
    command = words(kind, head_cases, tmp_path / "run", num_folds=2, max_epochs=2, batch_size=8)
    log = torchrun(*command[:-1], f"--config_file={config_files([*configs, overlay], bundle)}")
    first, second = (torch.load(tmp_path / f"rank_{rank}.pt") for rank in (0, 1))
    torch.testing.assert_close(first, second, rtol=0, atol=0)
    torch.testing.assert_close(first, state_of(tmp_path / "run")["method"], rtol=0, atol=0)
    assert log.count("Validated on 3 cases") == 2
    assert len(list((tmp_path / "run/tensorboard").iterdir())) == 1

    open_run(kind, head_cases, tmp_path / "run", num_folds=2, batch_size=8).run()  # and one device carries on
    assert state_of(tmp_path / "run")["epochs"] == 3


def test_two_ranks_share_the_cases_at_inference(head_cases, head_run, tmp_path):
    settings = [
        f"--dataset_dir={head_cases}",
        f"--checkpoint={head_run / 'model.pt'}",
        f"--output_dir={tmp_path}",
    ]
    log = torchrun(
        "-m", "monai.bundle", "run", "inference", "--config_file", *config_files(["inference"]), *settings
    )
    assert [log.count(f"p{number}/sct.nii.gz") for number in range(5)] == [1] * 5
