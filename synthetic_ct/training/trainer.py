import math
from collections.abc import Callable, Sequence
from typing import Any

from ignite.engine import Engine, Events

from synthetic_ct.data import Pairs, SliceBatches, prepare
from synthetic_ct.data.slices import Batch
from synthetic_ct.errors import InputError
from synthetic_ct.inference import ModelFile, Runtime
from synthetic_ct.training.budget import Budget
from synthetic_ct.training.method import Method


class Trainer(Engine):
    """Run a ``method`` until the budget is spent, scaling its learning rates by ``schedule`` on the way.

    Each iteration's output is the method's losses, by name.
    """

    def __init__(
        self,
        *,
        method: Method,
        batches: SliceBatches,
        runtime: Runtime,
        max_epochs: int,
        max_minutes: float | None = None,
        schedule: Callable[[float], float] | None = None,
        pretrained: str | None = None,
        train_handlers: Sequence[Any] = (),
    ) -> None:
        super().__init__(self._iteration)
        self.method = method
        self.batches = batches
        self.runtime = runtime
        self.budget = Budget(max_epochs=max_epochs, max_minutes=max_minutes)
        self.schedule = schedule
        self.pretrained = pretrained
        self._groups = [group for optimizer in method.optimizers for group in optimizer.param_groups]
        self._full_rates = [group["lr"] for group in self._groups]
        for handler in train_handlers:
            handler.attach(self)
        self.add_event_handler(Events.ITERATION_COMPLETED, self._stop_when_spent)

    @property
    def share_spent(self) -> float:
        return self.budget.share_spent(self.state)

    def prepare(self, validation: Pairs) -> None:
        if self.pretrained:
            ModelFile(self.pretrained).load_weights(self.method.generator)
        prepare([self.batches.dataset, validation])

    def run(self) -> None:  # type: ignore[override]
        self.runtime.place(self.method).train()
        self._autocast = self.runtime.autocast(self.method.generator)
        self.budget.start()
        super().run(self.batches, max_epochs=self.budget.max_epochs, epoch_length=len(self.batches))

    def _iteration(self, _: Engine, batch: Batch) -> dict[str, float]:
        if self.schedule:
            factor = self.schedule(self.budget.share_spent(self.state, iterations_ago=1))
            for group, full_rate in zip(self._groups, self._full_rates, strict=True):
                group["lr"] = factor * full_rate
        batch = {key: self.runtime.send(images) for key, images in batch.items()}
        losses = {name: loss.item() for name, loss in self.method.step(batch, self._autocast).items()}
        for name, loss in losses.items():
            if not math.isfinite(loss):
                raise InputError(
                    f"the {name} loss became {loss} in epoch {self.state.epoch}; lower learning_rate"
                )
        return losses

    def _stop_when_spent(self) -> None:
        if self.share_spent >= 1:
            self.terminate()
