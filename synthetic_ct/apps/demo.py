"""Phantoms, training and inference through the real bundle, with nothing to download."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np

from custom_transforms import TruncatePosteriord
from custom_transforms.axial import Axial
from custom_transforms.axial_grid import without_zeroed_back
from synthetic_ct.apps.bundles import open_workflow
from synthetic_ct.data.phantoms import head_phantom
from synthetic_ct.errors import InputError
from synthetic_ct.evaluation.comparison import Comparison
from synthetic_ct.evaluation.pictures import save_overview
from synthetic_ct.io import read_volume, write_nifti

_BUNDLE = "comp_cyclegan_hn"
_PATIENTS = 20
_CUT_MM = 20
_MARKER = ".synthetic-ct-demo"
_PARTS = ("phantoms", "unseen", "run", "result")
_NOTICE = "This model knows phantoms only. Do not use it on a real scan."


def run_demo(out: Path, *, bundle: str, minutes: float) -> None:
    _start_afresh(out)
    print(f"Generating {_PATIENTS} phantoms in {out / 'phantoms'}", flush=True)
    for seed in range(_PATIENTS):
        head_phantom(seed).write(out / "phantoms" / f"phantom_{seed:02}")
    open_workflow(
        _BUNDLE,
        ["train", "tuned"],
        dataset_dir=out / "phantoms",
        output_dir=out / "run",
        max_minutes=minutes,
        max_validations=4,
        spacing_mm=2.0,
        patch_size=[128, 96],
    ).run()

    truth = head_phantom(_PATIENTS)
    cut = TruncatePosteriord(depth_mm=_CUT_MM)({"mr": truth.mr, "body": truth.body})
    region = Axial.of(cut["truncated_region"])
    whole = Axial.of(truth.mr)
    cropped = without_zeroed_back(
        replace(whole, voxels=whole.voxels * ~np.any(region.voxels, 1, keepdims=True))
    )
    (out / "unseen").mkdir()
    write_nifti(cropped.image(), out / "unseen" / "mr.nii.gz")
    open_workflow(
        _BUNDLE,
        ["inference"],
        dataset_dir=out / "unseen",
        checkpoint=out / "run/model.pt",
        output_dir=out / "result",
    ).run()

    sct = Axial.of(read_volume(out / "result/unseen/sct.nii.gz"))
    comparison = Comparison.of(
        mr=cropped, sct=sct, ct=Axial.of(truth.ct), outline=Axial.of(truth.body), region=region
    )
    save_overview(comparison, out / "demo.png", title=f"An unseen phantom. {_NOTICE}")
    print(f"\nAn unseen phantom, its MR cropped by {_CUT_MM} mm at the back:")
    for name, score in comparison.scores().items():
        print(f"  {name:18} {score:8.3f}")
    print(f"Picture: {out / 'demo.png'}\n{_NOTICE}")


def _start_afresh(out: Path) -> None:
    """Clear an earlier demo's files, and never anyone else's."""
    if (out / _MARKER).exists():
        for part in _PARTS:
            shutil.rmtree(out / part, ignore_errors=True)
    elif out.exists() and any(out.iterdir()):
        raise InputError(f"{out} holds other files; give the demo a new or empty folder")
    out.mkdir(parents=True, exist_ok=True)
    (out / _MARKER).touch()
