"""Time the fast path beside stock PyTorch. Run it on an idle machine: ``make benchmark``.

"Stock" is the published network in plain eager fp32, at its best batch size. The published
networks have random weights, which changes no timing.
"""

import argparse
import copy
import logging
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import torch
from torch import nn

from custom_networks import Pix2PixUNet, ResidualUNet
from custom_networks.residual_unet import InstanceNorm
from custom_transforms.axial import Axial
from synthetic_ct.api import SyntheticCT
from synthetic_ct.apps.bundles import BUNDLES, open_workflow
from synthetic_ct.data.phantoms import abdomen_phantom, head_phantom
from synthetic_ct.inference import Runtime
from synthetic_ct.io.dicom import Identity, Scanner, SeriesLabel, write_ct_series

HEAD, UNET, CGAN = "comp_cyclegan_hn", "unet_abdomen_sct", "cgan_abdomen_ssct"


def seconds(work: Callable[[], Any], repeats: int = 3) -> float:
    """The best of a few, after one to warm up."""
    times = []
    for _ in range(repeats + 1):
        started = time.perf_counter()
        work()
        if torch.cuda.is_available():
            torch.cuda.synchronize()
        times.append(time.perf_counter() - started)
    return min(times[1:])


def as_stock(module: nn.Module) -> nn.Module:
    """Put torch's own instance norm back, in place."""
    for parent in list(module.modules()):
        for child in parent.children():
            if isinstance(child, InstanceNorm):
                child.__class__ = nn.InstanceNorm2d
    return module


def forward_seconds(network: nn.Module, runtime: Runtime) -> tuple[float, float]:
    """For one 256 × 256 slice: stock, then fast."""
    stock, fast = as_stock(copy.deepcopy(network)).eval().to(runtime.device), runtime.frozen(network)
    sizes = (1, 4) if runtime.device.type == "cpu" else (16, 64)

    def best(run: Callable[[torch.Tensor], Any]) -> float:
        with torch.inference_mode():
            return min(seconds(lambda size=size: run(torch.rand(size, 1, 256, 256))) / size for size in sizes)

    return best(lambda slices: stock(slices.to(runtime.device)).cpu()), best(fast)


def step_seconds(bundle: str, runtime: Runtime) -> tuple[float, float]:
    """For one training step of a published method, at its published batch size: stock, then fast."""
    results = []
    for is_stock in (True, False):
        stock_adam = {"method#optimizer#fused": None} if is_stock else {}
        trainer = open_workflow(bundle, ["train"], **stock_adam).trainer
        method, shape = trainer.method, (trainer.batches.batch_size, 1, 256, 256)
        batch = {key: torch.rand(shape) for key in ("mr", "complete_mr", "ct")} | {
            "uncovered": torch.zeros(shape)
        }
        if is_stock:
            method, autocast = as_stock(method).to(runtime.device), nullcontext()
            batch = {key: images.to(runtime.device) for key, images in batch.items()}
        else:
            method, autocast = runtime.place(method), runtime.autocast(method.generator)
            batch = {key: runtime.send(images) for key, images in batch.items()}
        results.append(seconds(lambda: method.step(batch, autocast), repeats=2))  # noqa: B023
    return results[0], results[1]


def write_mr(mr: Axial, folder: Path) -> None:
    """The CT writer lays out the series; relabelling it makes an MR."""
    from pydicom import dcmread, uid

    image = Axial(mr.voxels * (3000 / mr.voxels.max()) - 1024, mr.affine)
    folder.parent.mkdir(parents=True)
    write_ct_series(
        image, folder, label=SeriesLabel("MR", ""), source=None, identity=Identity(), scanner=Scanner()
    )
    (folder / "RS.dcm").unlink()
    for file in folder.iterdir():
        dataset = dcmread(file)
        dataset.SOPClassUID, dataset.Modality, dataset.RescaleIntercept = uid.MRImageStorage, "MR", 0
        dataset.save_as(file, enforce_file_format=True)


def patient(bundle: str, folder: Path) -> dict[str, float]:
    """A whole patient through a briefly trained ``tuned`` model, from DICOM on disk to DICOM on disk."""
    phantom = head_phantom if bundle == HEAD else abdomen_phantom
    for seed in range(2):
        phantom(seed, (16, 3, 3)).write(folder / f"cases/{seed}")
    open_workflow(
        bundle,
        ["train", "tuned"],
        dataset_dir=folder / "cases",
        output_dir=folder,
        max_minutes=0.25,
        max_validations=1,
    ).run()
    if bundle == HEAD:  # 240 slices of 256 × 256, cut off at the back
        mr = Axial.of(head_phantom(9, (1.25, 0.85, 1.25)).mr)
        mr = Axial(mr.voxels[:, :, :256], mr.affine)
    else:
        mr = Axial.of(abdomen_phantom(9).mr)
    write_mr(mr, folder / "patient/mr")

    settings = {
        "dataset_dir": folder / "patient",
        "checkpoint": folder / "model.pt",
        "output_dir": folder / "out",
    }
    settings["allow_failed"] = True  # so briefly trained, it may well fail its checks
    model = SyntheticCT(folder / "model.pt", allow_failed=True)

    def warm() -> None:
        model.write(folder / "patient", folder / "out")

    config = BUNDLES / bundle / "configs/inference.yaml"
    command = [
        "-m",
        "monai.bundle",
        "run",
        f"--config_file={config}",
        *(f"--{key}={value}" for key, value in settings.items()),
    ]
    return {
        "slices": mr.shape[0],
        "warm": seconds(warm),
        "cold": seconds(lambda: python(*command), repeats=1),
    }


def python(*words: str) -> None:
    done = subprocess.run([sys.executable, *words], capture_output=True, text=True, check=False)
    if done.returncode and "failed its checks" not in done.stderr:
        sys.exit(done.stderr)


def main() -> None:
    parts = ("forward", "training", "patient")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts, nargs="+", default=parts)
    chosen, runtime = parser.parse_args().only, Runtime()
    logging.disable(logging.INFO)
    print(f"{runtime.device}, {torch.get_num_threads()} threads, torch {torch.__version__}")

    def show(work: str, stock: float, fast: float) -> None:
        print(f"{work:52} stock {stock:8.3f} s   ours {fast:7.3f} s   {stock / fast:4.1f}×", flush=True)

    forward = {HEAD: forward_seconds(ResidualUNet(), runtime), UNET: forward_seconds(Pix2PixUNet(), runtime)}
    for bundle, times in forward.items():
        show(f"{bundle}: one slice forward", *times)
    for bundle in (HEAD, UNET, CGAN) if "training" in chosen else ():
        show(f"{bundle}: one training step", *step_seconds(bundle, runtime))
    for bundle in (UNET, HEAD) if "patient" in chosen else ():
        with tempfile.TemporaryDirectory() as folder:
            times = patient(bundle, Path(folder))
        show(f"{bundle}: tuned patient v. stock forward", forward[bundle][0] * times["slices"], times["warm"])
        importing = seconds(lambda: python("-c", "import monai.bundle"), repeats=1)
        print(f"  from a cold start {times['cold']:.1f} s, of which importing MONAI {importing:.1f} s")


if __name__ == "__main__":
    main()
