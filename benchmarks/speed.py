"""Time the published networks beside stock PyTorch. Run it on an idle machine: ``make benchmark``.

They have random weights, which changes no timing. To see what a processor without bf16 gets, set
``ONEDNN_MAX_CPU_ISA=AVX2 ATEN_CPU_CAPABILITY=avx2``.
"""

import argparse
import logging
import time
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import torch
from processes import CGAN, HEAD, UNET
from stock import as_stock, in_stock_process

from custom_networks import Pix2PixUNet, ResidualUNet
from synthetic_ct.api import keep_freed_memory
from synthetic_ct.configs import open_workflow
from synthetic_ct.model import Runtime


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


def forward_seconds(*, is_stock: bool) -> dict[str, float]:
    """For one 256 × 256 slice through each published network, at its best batch size."""
    runtime = Runtime()
    sizes = (1, 2, 4, 8) if runtime.device.type == "cpu" else (16, 64)

    def of_batch(network: torch.nn.Module, size: int) -> float:
        # Frozen afresh, since it lays its weights out for the first batch that it meets.
        run = (
            (lambda slices: network(slices.to(runtime.device)).cpu()) if is_stock else runtime.frozen(network)
        )
        with torch.inference_mode():
            return seconds(lambda: run(torch.rand(size, 1, 256, 256)), repeats=2) / size

    def best(network: torch.nn.Module) -> float:
        if is_stock:
            as_stock(network).eval().to(runtime.device)
        return min(of_batch(network, size) for size in sizes)

    return {HEAD: best(ResidualUNet()), UNET: best(Pix2PixUNet())}


def step_seconds(*, is_stock: bool) -> dict[str, float]:
    """For one training step of each published method, with Adam, at its published batch size."""

    def of(bundle: str) -> float:
        adam = {"_target_": "torch.optim.Adam", "_mode_": "callable", "fused": None if is_stock else True}
        workflow = open_workflow(bundle, ["train"], **{"method#optimizer": adam})
        if is_stock:  # before an optimiser takes its weights
            as_stock(workflow.parser.get_parsed_content("network_def"))
        trainer = workflow.trainer
        method, runtime, shape = trainer.method, trainer.runtime, (trainer.batches.batch_size, 1, 256, 256)
        batch = {key: torch.rand(shape) for key in ("inputs", "complete_mr", "ct")}
        batch["uncovered"] = torch.zeros(shape)
        if is_stock:
            method, autocast = as_stock(method).to(runtime.device), nullcontext()
            batch = {key: images.to(runtime.device) for key, images in batch.items()}
        else:
            method, autocast = runtime.place(method), runtime.autocast(method.generator)
            batch = {key: runtime.send(images) for key, images in batch.items()}
        return seconds(lambda: method.step(batch, autocast), repeats=2)

    return {bundle: of(bundle) for bundle in (HEAD, UNET, CGAN)}


def main() -> None:
    parts = ("forward", "training")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts, nargs="+", default=parts)
    chosen = parser.parse_args().only
    logging.disable(logging.INFO)
    keep_freed_memory()  # as our commands do
    print(f"{Runtime().device}, {torch.get_num_threads()} threads, torch {torch.__version__}")

    def show(work: str, stock: float, fast: float) -> None:
        print(f"{work:52} stock {stock:8.3f} s   ours {fast:7.3f} s   {stock / fast:4.1f}×", flush=True)

    if "forward" in chosen:
        forward = in_stock_process(forward_seconds, is_stock=True)
        for bundle, fast in forward_seconds(is_stock=False).items():
            show(f"{bundle}: one slice forward", forward[bundle], fast)
    if "training" in chosen:
        steps = in_stock_process(step_seconds, is_stock=True)
        for bundle, fast in step_seconds(is_stock=False).items():
            show(f"{bundle}: one training step", steps[bundle], fast)


if __name__ == "__main__":
    main()
