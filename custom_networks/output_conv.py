import torch
from torch import Tensor, nn


class OutputConv(nn.Conv2d):
    """A generator's last convolution, which stays in fp32 under autocast.

    The 8-bit mantissa of bf16 would round the output to steps of several HU.
    """

    def reset_parameters(self) -> None:
        """Start near zero, which is air, so that early training has no noise to unlearn."""
        nn.init.normal_(self.weight, std=0.01)
        if self.bias is not None:
            nn.init.zeros_(self.bias)

    def forward(self, input: Tensor) -> Tensor:
        if torch.jit.is_scripting():
            return self._conv_forward(input, self.weight, self.bias)
        return self._in_fp32(input)

    @torch.jit.unused
    def _in_fp32(self, input: Tensor) -> Tensor:
        with torch.autocast(input.device.type, enabled=False):
            output = self._conv_forward(input.float(), self.weight, self.bias)
        if output.requires_grad and input.stride(1) == 1:
            # A loss gives its gradient channels first, and layers that must mix the two orders are slow.
            output.register_hook(lambda gradient: gradient.contiguous(memory_format=torch.channels_last))
        return output
