"""The fastest way to run a network on the hardware at hand."""

import ctypes
import platform
from collections.abc import Callable

import torch
from torch import Tensor, nn

from custom_networks import OutputConv
from synthetic_ct import ranks
from synthetic_ct.errors import InputError
from synthetic_ct.inference.freezing import frozen_copy, has_native_bf16


class Runtime:
    """A device and a precision. ``auto`` takes a GPU if there is one, and bf16 where it is native."""

    def __init__(self, *, device: str | torch.device = "auto", precision: str = "auto") -> None:
        if precision not in ("auto", "fp32", "bf16"):
            raise InputError(f"precision must be auto, fp32 or bf16, not {precision!r}")
        self.device = _device(device)
        self._precision = precision
        _keep_freed_memory()

    def precision(self, network: nn.Module) -> str:
        if self._precision != "auto":
            return self._precision
        # Without an OutputConv, a network's result would be rounded to steps of several HU.
        safe = any(isinstance(layer, OutputConv) for layer in network.modules())
        return "bf16" if safe and has_native_bf16(self.device) else "fp32"

    def autocast(self, network: nn.Module) -> torch.autocast:
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self.precision(network) == "bf16")

    def place(self, network: nn.Module) -> nn.Module:
        return network.to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]

    def send(self, slices: Tensor) -> Tensor:
        return slices.to(self.device, memory_format=torch.channels_last)

    def frozen(self, network: nn.Module) -> Callable[[Tensor], Tensor]:
        """A fast copy of a network's present weights, for inference alone. It returns fp32 on the CPU."""
        dtype = torch.bfloat16 if self.precision(network) == "bf16" else torch.float32
        fast = frozen_copy(network, self.device, dtype)
        autocast = self.autocast(fast)

        def run(slices: Tensor) -> Tensor:
            with torch.inference_mode(), autocast:
                return fast(self.send(slices)).float().cpu()

        return run


def _device(name: str | torch.device) -> torch.device:
    if name == "cuda":
        name = f"cuda:{ranks.local_rank()}"
    if name == "auto":
        name = f"cuda:{ranks.local_rank()}" if torch.cuda.is_available() else "cpu"
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError) as error:
        raise InputError(f"device {name!r} is not available here; try auto, cpu or cuda:0") from error


def _keep_freed_memory() -> None:
    """Stop glibc from handing each large tensor back to the kernel, only to fault it in again."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3
        libc = ctypes.CDLL(None)
        libc.mallopt(mmap_threshold, 32 * 2**20)  # the most that every glibc accepts
        libc.mallopt(trim_threshold, 1024 * 2**20)
