"""The time and peak memory of each command, on small and large phantoms. Run it on an idle machine.

Times include starting Python. It needs the dose extra.
"""

import os
import shutil
import tempfile
import time
from functools import partial
from pathlib import Path

from ignite.engine import Events
from processes import UNET, bundle_command, command, measured

from custom_transforms.geometry.axial import Axial
from custom_transforms.geometry.resampling import resample
from synthetic_ct.configs import open_workflow
from synthetic_ct.data.phantoms import abdomen_phantom
from synthetic_ct.io import write_nifti
from synthetic_ct.process import keep_freed_memory

bundle = partial(bundle_command, UNET)
#: 0.6 million voxels, and the paper's 6 million.
SIZES = {"small": (6.5, 3.5, 3.5), "large": (3.0, 1.63, 1.63)}


def measure(work: str, *words: object) -> None:
    seconds, gigabytes = measured(*words)
    print(f"{work:44} {seconds:6.1f} s {gigabytes:6.2f} GB", flush=True)


def share_waiting(cases: Path, run: Path) -> float:
    """Train a model for the other commands, and give the share of its steps' time spent waiting for data."""
    workflow = open_workflow(
        UNET, ["train", "tuned"], dataset_dir=cases, output_dir=run, max_minutes=0.5, max_validations=1
    )
    marks: list[float] = []
    for event in (Events.GET_BATCH_STARTED, Events.GET_BATCH_COMPLETED):
        workflow.trainer.add_event_handler(event, lambda: marks.append(time.perf_counter()))
    workflow.run()
    return (sum(marks[1::2]) - sum(marks[::2])) / (marks[-1] - marks[0])


def main(root: Path) -> None:
    keep_freed_memory()  # as our commands do
    for seed in range(3):
        abdomen_phantom(seed).write(root / f"3/p{seed}")
    for number in range(30):
        shutil.copytree(root / f"3/p{number % 3}", root / f"30/p{number}", copy_function=os.link)
    print(f"Waiting for data: {share_waiting(root / '3', root / 'run'):.1%} of training")
    for patients in ("3", "30"):
        settings = {
            "dataset_dir": root / patients,
            "output_dir": root / f"run{patients}",
            "max_minutes": 0.05,
        }
        measure(f"prepare {patients} patients, train 3 s, validate", *bundle("train", "tuned", **settings))

    model = {"checkpoint": root / "run/model.pt"}
    for size, spacing_mm in SIZES.items():
        phantom, cases, out = abdomen_phantom(9, spacing_mm), root / size, root / f"{size}_out"
        phantom.write(cases / "p")
        measure(f"register, {size}", *command("register", cases, out / "registered"))
        measure(
            f"inference, {size}", *bundle("inference", dataset_dir=cases, output_dir=out / "sct", **model)
        )
        measure(
            f"evaluation and report, {size}", *bundle("evaluate", dataset_dir=cases, output_dir=out, **model)
        )
        measure(f"score and report, {size}", *command("score", cases, out / "sct", out))
        measure(f"dose and report, {size}", *command("dose", cases, out / "sct", out))

    mr, shape = Axial.of(phantom.mr), (300, 512, 512)
    finer = mr.affine * [*(old / new for old, new in zip(mr.shape, shape, strict=True)), 1]
    write_nifti(resample(mr, finer, shape).image(), root / "huge.nii")
    settings = {
        "dataset_dir": root / "huge.nii",
        "output_dir": root / "huge",
        "output_format": "dicom",
        "allow_failed": True,
    }
    measure("inference to DICOM, 512 × 512 × 300", *bundle("inference", **settings, **model))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
