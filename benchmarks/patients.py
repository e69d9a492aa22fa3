"""Time whole patients through a loaded model, beside the forward pass of IMPACT-Synth's network alone.

Run it on an idle machine. It needs the benchmark extra.
"""

import argparse
import logging
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from unittest.mock import patch

import torch
from processes import bundle_command, measured
from segmentation_models_pytorch import UnetPlusPlus
from speed import seconds

from custom_transforms.geometry.axial import Axial
from synthetic_ct.api import SyntheticCT, keep_freed_memory
from synthetic_ct.data import Cases
from synthetic_ct.model import ModelFile, Runtime
from synthetic_ct.model.freezing import has_native_bf16


def peer_seconds(slices: int, rows: int, columns: int) -> float:
    """At its best batch size and memory order, in bf16 where that is native, from a few slices."""
    device, times = Runtime().device, []
    network = UnetPlusPlus("resnet34", encoder_weights=None, in_channels=5).eval().to(device)
    with torch.inference_mode(), torch.autocast(device.type, torch.bfloat16, has_native_bf16(device)):
        for order in (torch.contiguous_format, torch.channels_last):
            network.to(memory_format=order)
            for size in (1, 2) if device.type == "cpu" else (16,):
                batch = torch.rand(size, 5, rows + -rows % 32, columns + -columns % 32, device=device)
                batch = batch.contiguous(memory_format=order)
                times.append(seconds(lambda batch=batch: network(batch), repeats=2) / size)
    return slices * min(times)


def our_seconds(model: Path, mr: Path, out: Path) -> tuple[float, float]:
    """In all, and in the network."""
    in_network, frozen = [], Runtime.frozen

    def timed(runtime: Runtime, network: torch.nn.Module) -> Callable[[torch.Tensor], torch.Tensor]:
        fast = frozen(runtime, network)

        def run(slices: torch.Tensor) -> torch.Tensor:
            started, output = time.perf_counter(), fast(slices)
            in_network.append(time.perf_counter() - started)
            return output

        return run

    with patch.object(Runtime, "frozen", timed):
        loaded = SyntheticCT(model, allow_failed=True)
    runs = []
    for _ in range(3):
        in_network.clear()
        started = time.perf_counter()
        loaded.write(mr, out)
        runs.append((time.perf_counter() - started, sum(in_network)))
    return min(runs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", metavar="MODEL", type=Path)
    parser.add_argument("scans", metavar="MR", type=Path, nargs="+")
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    keep_freed_memory()  # as our commands do
    for mr in arguments.scans:
        shape = Axial.of(Cases(mr)[0].read("mr")).shape
        with tempfile.TemporaryDirectory() as out:
            warm, network = our_seconds(arguments.model, mr, Path(out))
            settings = {"checkpoint": arguments.model, "dataset_dir": mr, "output_dir": out}
            bundle = ModelFile(arguments.model).record["model"]["bundle"]
            cold, gigabytes = measured(*bundle_command(bundle, "inference", allow_failed=True, **settings))
        peer = peer_seconds(*shape)
        print(
            f"{mr.name} {shape}: {warm:.1f} s, of which the network {network:.1f} s; the peer {peer:.1f} s, "
            f"{peer / warm:.1f}×; from a cold start {cold:.1f} s and {gigabytes:.1f} GB",
            flush=True,
        )


if __name__ == "__main__":
    main()
