from collections.abc import Iterable

import torch
from torch import Tensor, nn

_ITERATIONS = 5


class ConvMuon(torch.optim.AdamW):
    """Muon for the hidden convolutions, 2D or 3D, and AdamW for all other weights.

    Muon steps along the orthogonalised momentum, and needs far fewer steps than Adam does.
    ``torch.optim.Muon`` takes matrices alone, and so no convolution.
    """

    def __init__(self, params: Iterable[nn.Parameter], *, lr: float, weight_decay: float = 0.0) -> None:
        params = list(params)
        hidden = [
            weight
            for weight in params
            if weight.ndim > 2 and min(weight.shape[:2]) >= 8 and max(weight.shape[2:]) > 1
        ]
        others = [weight for weight in params if not any(weight is known for known in hidden)]
        groups = [{"params": others, "weight_decay": 0.0}, {"params": hidden, "weight_decay": weight_decay}]
        super().__init__(groups, lr=lr, fused=True)

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        group = self.param_groups[1]
        for weight in group["params"]:
            if weight not in self.state:  # AdamW loads no state that lacks a step
                self.state[weight] = {"step": torch.zeros(()), "momentum": torch.zeros_like(weight)}
            momentum = self.state[weight]["momentum"]
            update = weight.grad.lerp_(momentum.lerp_(weight.grad, 0.1), 0.9).movedim(1, -1)
            matrix = _orthogonalised(update.flatten(1))
            # This scale gives the update the same size as Adam's, so that one learning rate serves both.
            step_size = 0.2 * group["lr"] * max(matrix.shape) ** 0.5
            weight.mul_(1 - group["lr"] * group["weight_decay"])
            weight.sub_(matrix.view(update.shape).movedim(-1, 1), alpha=step_size)
            weight.grad = None  # so that AdamW passes over it
        super().step()


def _orthogonalised(matrix: Tensor) -> Tensor:
    """Bring all singular values near 1, by the Newton–Schulz iteration of Jordan et al.

    It iterates on the Gram matrix, which for a 3 × 3 convolution is a ninth of the size.
    """
    matrix = matrix / matrix.norm().clamp(min=1e-12)
    gram = matrix @ matrix.T
    product = torch.eye(len(gram), device=gram.device)
    for step in range(_ITERATIONS):
        factor = torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315)
        factor.diagonal().add_(3.4445)
        product = factor @ product
        if step < _ITERATIONS - 1:
            gram = factor @ gram @ factor
    return product @ matrix
