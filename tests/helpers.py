"""Shapes whose geometry is known, and ways to store and run them."""

import csv
import os
import shutil
import subprocess
import sys
from itertools import permutations, product

import nibabel as nib
import numpy as np
import pytest
import torch
from monai.bundle import run
from monai.data import MetaTensor

from custom_transforms.geometry.axial import AXIAL_DIRECTIONS, Axial
from synthetic_ct.configs import BUNDLE_NAMES, BUNDLES
from synthetic_ct.errors import causes

HEAD, UNET, CGAN = BUNDLE_NAMES
ORIENTATIONS = [
    np.column_stack([axes, signs]) for axes in permutations(range(3)) for signs in product((1, -1), repeat=3)
]
TINY = {"spacing_mm": 4.0, "patch_size": [64, 48], "widths": [8, 16, 16], "max_validations": 1}
DIXON = {"spacing_mm": 6.0, "patch_size": [48, 64], "widths": [32, 32], "neighbours_mm": [], "end_slices": 0}
DIXON |= {"max_epochs": 40, "batch_size": 4, "max_validations": 1}


def axial(voxels, spacing_mm=(1, 1, 1)):
    """An ``Axial`` of (slice, row, column) voxels, whose first voxel is at the origin."""
    affine = np.eye(4)
    affine[:3, :3] = AXIAL_DIRECTIONS * spacing_mm
    return Axial(np.asarray(voxels)[None], affine)


def image(voxels, spacing_mm=(1, 1, 1)):
    return axial(voxels, spacing_mm).image()


def voxels(image):
    return Axial.of(image).voxels[0]


def disc(radius, size=200, centre=None):
    row, column = centre or ((size - 1) / 2,) * 2
    rows, columns = np.ogrid[:size, :size]
    return np.hypot(rows - row, columns - column) <= radius


def stored_as(image, orientation):
    """The same anatomy with its axes swapped and flipped, by nibabel."""
    array = nib.orientations.apply_orientation(image.as_tensor()[0].numpy(), orientation)
    affine = image.affine.numpy() @ nib.orientations.inv_ornt_aff(orientation, image.shape[1:])
    return MetaTensor(torch.from_numpy(array.copy()[None]), affine=torch.from_numpy(affine))


def canonical(image):
    """Voxels and affine in RAS order, by nibabel."""
    array = image.as_tensor()[0].numpy().astype(np.float32)
    nifti = nib.as_closest_canonical(nib.Nifti1Image(array, image.affine.numpy()))
    return np.asarray(nifti.dataobj), nifti.affine


def cropped(image, body, depth_mm):
    """An axial image that ends ``depth_mm`` in front of the back of its body."""
    whole = Axial.of(image)
    rows = np.flatnonzero(voxels(body).any(axis=(0, 2)))[-1] + 1 - round(depth_mm / whole.spacing_mm[1])
    return Axial(whole.voxels[:, :, :rows].copy(), whole.affine).image()


def assert_learnt(sct, ct, body, *, bone_dice):
    """Closer to the CT than a body of water is, and with bone where the CT has it."""
    found, truth = (voxels(each)[voxels(body)].astype(float) for each in (sct, ct))
    assert np.abs(found - truth).mean() < 0.9 * np.abs(truth).mean()
    assert 2 * ((found >= 200) & (truth >= 200)).sum() > bone_dice * (
        (found >= 200).sum() + (truth >= 200).sum()
    )


def rescored(model, target=None, **scores):
    """A model file with other validation scores, or with none if none are given."""
    weights = torch.load(model)
    training = weights._metadata["synthetic_ct"]["training"]
    training["validation"] = training["validation"] | scores if scores else {}
    torch.save(weights, target or model)
    return target or model


def table(file):
    return list(csv.DictReader(file.open()))


def config_files(configs, bundle=HEAD):
    return [
        str(BUNDLES / bundle / "configs" / f"{name}.yaml") if isinstance(name, str) else str(name)
        for name in configs
    ]


def run_bundle(*configs, bundle=HEAD, **settings):
    settings = {key: str(value) if hasattr(value, "parts") else value for key, value in settings.items()}
    run(config_file=config_files(configs, bundle), **settings)


def failure(*configs, **settings):
    """The message that the command line would end with."""
    try:
        run_bundle(*configs, **settings)
    except Exception as error:
        chain = list(causes(error))
        return str(next((link for link in chain if type(link).__name__ == "InputError"), chain[-1]))
    raise AssertionError("the run succeeded")


def command_line(*words, cwd):
    """Run ``python -m monai.bundle run``; give the exit status and the lines of stderr."""
    command = [sys.executable, "-m", "monai.bundle", "run", *map(str, words)]
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True, check=False)
    return done.returncode, done.stderr.splitlines()


def infer(*overlays, **settings):
    """Run inference with a model too briefly trained to pass the checks, which is then the only error."""
    try:
        run_bundle("inference", *overlays, **settings)
    except RuntimeError as error:
        if "failed its checks" not in str(list(causes(error))[-1]):
            raise


def tool(name):
    """A system program. The environment's own scripts would shadow DCMTK's."""
    return shutil.which(
        name, path=os.defpath + os.pathsep + "/usr/local/bin:/opt/homebrew/bin"
    ) or pytest.skip(f"needs {name}")
