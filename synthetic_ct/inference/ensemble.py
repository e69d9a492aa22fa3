import torch
from torch import Tensor

from synthetic_ct.model.model import CTScale


class Ensemble:
    """The running mean of several networks' outputs, so that only one of them is in memory at a time."""

    def __init__(self, scale: CTScale, *, by_probability: bool) -> None:
        self._scale, self._by_probability = scale, by_probability
        self._count = 0

    def add(self, output: Tensor, error_hu: Tensor) -> None:
        """Each is (channel, slice, row, column). Without an error map, ``error_hu`` has no channel."""
        self._count += 1
        if self._count == 1:
            self._total, self._errors_hu = output, error_hu
            return
        if self._count == 2:
            self._mean_hu = self._scale.to_hu(self._total)
            self._squares, self._total = torch.zeros_like(self._mean_hu), self._share(self._total)
        self._total += self._share(output)
        self._errors_hu += error_hu
        change = self._scale.to_hu(output) - self._mean_hu  # Welford's running variance
        self._mean_hu += change / self._count
        self._squares += change.square_() * (1 - 1 / self._count)

    def result(self) -> tuple[Tensor, dict[str, Tensor]]:
        """The mean output, with any ``expected_error`` and ``disagreement`` in HU."""
        maps = {"expected_error": self._errors_hu} if len(self._errors_hu) else {}
        if self._count == 1:
            return self._total, maps
        maps = {name: image / self._count for name, image in maps.items()}
        return self._total / self._count, maps | {"disagreement": (self._squares / (self._count - 1)).sqrt_()}

    def _share(self, output: Tensor) -> Tensor:
        return output.softmax(dim=0) if self._by_probability else output
