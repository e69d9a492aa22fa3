import logging
import math
import signal
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from typing import Any

import torch
from ignite.engine import Engine, Events

from custom_transforms.base import require_number
from synthetic_ct import ranks
from synthetic_ct.data import PreparedPairs, SliceBatches, prepare
from synthetic_ct.data.batches import Batch
from synthetic_ct.errors import InputError, one_line
from synthetic_ct.model import ModelFile, Runtime
from synthetic_ct.model.migration import grown
from synthetic_ct.model.provenance import Provenance
from synthetic_ct.progress import progress_bar
from synthetic_ct.training.budget import Budget
from synthetic_ct.training.method import Method
from synthetic_ct.training.parent import Parent
from synthetic_ct.training.run_folder import RunFolder

logger = logging.getLogger(__name__)

_BAR = "{desc}: {percentage:3.0f}%|{bar:20}|{postfix}"
_SAVING_SHARE = 0.02  # of the time, at most, goes on checkpoints at the ends of epochs


class Trainer(Engine):
    """Run a ``method`` until the budget is spent, from the start or from where ``folder`` says it stopped.

    Each iteration's output is the method's losses, by name. Every random draw is seeded by its iteration,
    so a resumed run repeats what an unbroken one does. A handler with a ``state_dict`` is resumed too.
    """

    def __init__(
        self,
        *,
        method: Method,
        batches: SliceBatches,
        validation: PreparedPairs,
        runtime: Runtime,
        folder: RunFolder,
        max_epochs: int,
        max_minutes: float | None = None,
        checkpoint_minutes: float = 10.0,
        schedule: Callable[[float], float] | None = None,
        pretrained: str | None = None,
        fine_tuning_share: float = 1.0,
        train_handlers: Sequence[Any] = (),
    ) -> None:
        super().__init__(self._iteration)
        require_number("checkpoint_minutes", checkpoint_minutes, low=0)
        require_number("fine_tuning_share", fine_tuning_share, low=0)
        if batches.unpaired and method.needs_pairs:
            raise InputError("unpaired cannot be used with a loss that compares the sCT with the CT")
        self.method = method
        self.batches = batches
        self.validation = validation
        self.runtime = runtime
        self.folder = folder
        self.budget = Budget(max_epochs=max_epochs, max_minutes=max_minutes)
        self.checkpoint_minutes = checkpoint_minutes
        self.schedule = schedule
        self.pretrained = pretrained
        self.fine_tuning_share = fine_tuning_share
        self.parent: Parent | None = None
        self.seconds_spent = self.share_spent = 0.0
        self.provenance = Provenance()
        self._full_rates = [group["lr"] for group in self._groups()]
        self._stateful = [handler for handler in train_handlers if hasattr(handler, "state_dict")]
        self._signal = 0
        for handler in train_handlers:
            handler.attach(self)
        self.add_event_handler(Events.ITERATION_COMPLETED, self._save_or_stop)

    def run(self) -> None:  # type: ignore[override]
        with ranks.joined(self.runtime.device):
            self._train()

    def _train(self) -> None:
        state = ranks.by_writer(self.folder.read_checkpoint)
        if self.pretrained and state is None:
            (file := ModelFile(self.pretrained)).load_weights(
                self.method.generator, self.batches.dataset.inputs
            )
            self.provenance, self.parent = Provenance.of(file), Parent.of(file)
        prepare([self.batches.dataset, self.validation])
        if self.batches.dataset.teaches("mr") and not self.method.takes_mr_alone:
            raise InputError("this method cannot learn from an MR alone; give it 0 in kinds")
        if not self.method.needs_pairs and any(map(self.batches.dataset.teaches, ("mr", "ct"))):
            if not any(map(self.batches.dataset.teaches, ("mr", "pair"))):
                raise InputError("a cycleGAN needs real MRs; only tuned.yaml learns from CTs alone")
            self.batches.unpaired = True
        self._cases = {
            case.name: case.facts["digest"]
            for case in self.batches.dataset.prepared + self.validation.prepared
        }
        self.runtime.place(self.method).train()
        self.method.losses.to(self.runtime.device)
        self._autocast = self.runtime.autocast(self.method.generator)
        length, iteration = len(self.batches), 0
        if state is None:
            self.provenance.add("training", self.batches.dataset.prepared)
            self.provenance.add("validation", self.validation.prepared)
        else:
            iteration = self._resume(state, length)
            if self.share_spent >= 1 and state["finished"]:
                logger.info(
                    "%s is finished, and is left as it is; raise its budget to train on", self.folder.path
                )
                return
            iteration = min(iteration, self.budget.max_epochs * length - 1)
            logger.info(
                "Resuming %s at %.0f%%; model.pt changes only for a better one",
                self.folder.path,
                100 * self.share_spent,
            )
        self.method.connect_ranks()

        self.load_state_dict(
            {"iteration": iteration, "epoch_length": length, "max_epochs": self.budget.max_epochs}
        )
        self._started = time.monotonic() - self.seconds_spent
        self._save()
        with (
            self._noting_signals(),
            closing(self.batches.after(iteration, share_cores=self.runtime.device.type == "cpu")) as batches,
            progress_bar("Training", total=1, bar_format=_BAR) as self.bar,
        ):
            super().run(batches)
        ranks.gathered(None)  # no rank goes on before the files are there
        if (
            ranks.is_writer()
            and self.folder.model_path.exists()
            and (why := ModelFile(self.folder.model_path).validation.failing())
        ):
            logger.warning("%s will fail every case, because %s", self.folder.model_path, why)

    def _resume(self, state: dict[str, Any], length: int) -> int:
        held_out = {each for case in self.validation.prepared for each in case.facts["fingerprints"]}
        is_only_renamed = sorted(state["cases"].values()) == sorted(self._cases.values())
        if not (is_only_renamed and held_out <= set(state["provenance"]["scans"]["validation"])):
            self.folder.check_cases(state["cases"], self._cases)
        try:
            fresh = dict(self.method.named_buffers(recurse=False))  # which an earlier release did not keep
            self.method.load_state_dict(fresh | grown(state["method"], self.method))
        except RuntimeError as error:
            raise InputError(
                f"{self.folder.path} holds a run of other networks ({one_line(error)[:200]}); give the "
                "overlays that it began with, or choose another output_dir"
            ) from error
        owners = [*self.method.optimizers, *self._stateful]
        if changed := state["recipe_changes"]:
            logger.warning(
                "The recipe has changed since %s began (%s). It goes on from its weights alone",
                self.folder.path,
                ", ".join(changed),
            )
        else:
            for owner, own_state in zip(owners, state["others"], strict=True):
                owner.load_state_dict(own_state)
        self.provenance = Provenance(**state["provenance"])
        self.parent = Parent(**state["parent"]) if state.get("parent") else None
        self.seconds_spent = state["seconds"]
        self.share_spent = self.budget.share_spent(state["epochs"], self.seconds_spent)
        return round(state["epochs"] * length)  # the length of an epoch changes with the number of ranks

    def _iteration(self, _: Engine, batch: Batch) -> dict[str, float]:
        share = (self.schedule(self.share_spent) if self.schedule else 1) * (
            self.fine_tuning_share if self.parent else 1
        )
        for group, full_rate in zip(self._groups(), self._full_rates, strict=True):
            group["lr"] = full_rate * share
        self.method.losses.share_spent = self.share_spent
        torch.manual_seed(hash((self.batches.seed, self.state.iteration, ranks.rank())))
        batch = {key: self.runtime.send(images) for key, images in batch.items()}
        losses = {name: loss.item() for name, loss in self.method.step(batch, self._autocast).items()}

        # What decides the next step is agreed here, so that the ranks never part ways.
        ranks.average([buffer for buffer in self.method.buffers() if buffer.is_floating_point()])
        is_broken = [not math.isfinite(loss) for loss in losses.values()]
        own = [time.monotonic() - self._started, self._signal, *is_broken]
        self.seconds_spent, self._stop_signal, *is_broken_anywhere = ranks.largest(own, self.runtime.device)
        for name, broken in zip(losses, is_broken_anywhere, strict=True):
            if broken:
                raise self._diverged(f"the {name} loss")
        self.share_spent = self.budget.share_spent(self._epochs(), self.seconds_spent)
        return losses

    def _save_or_stop(self) -> None:
        since_saved = time.monotonic() - self._saved_at
        ends_epoch = self._epochs().is_integer() and since_saved * _SAVING_SHARE > self._saving_seconds
        if (
            self.share_spent >= 1
            or self._stop_signal
            or ends_epoch
            or since_saved > 60 * self.checkpoint_minutes
        ):
            self._save()
        if self.share_spent >= 1:
            self.terminate()
        elif self._stop_signal:
            ranks.gathered(None)  # torchrun would kill the writer as soon as another rank ends
            logger.warning("Stopped at %.0f%%; the same command resumes the run", 100 * self.share_spent)
            raise SystemExit(128 + int(self._stop_signal))

    def _save(self) -> None:
        started = time.monotonic()
        if ranks.is_writer():
            weights = self.method.state_dict()
            if not all(tensor.isfinite().all() for tensor in weights.values()):
                raise self._diverged("a weight")
            self.folder.write_checkpoint(
                {
                    "method": weights,
                    "others": [owner.state_dict() for owner in [*self.method.optimizers, *self._stateful]],
                    "epochs": self._epochs(),
                    "budget": vars(self.budget),
                    "seconds": self.seconds_spent,
                    "finished": self.share_spent >= 1 and self.folder.model_path.exists(),
                    "cases": self._cases,
                    "provenance": vars(self.provenance),
                    "parent": self.parent and vars(self.parent),
                }
            )
        self._saved_at = time.monotonic()
        self._saving_seconds = self._saved_at - started

    def _diverged(self, what: str) -> InputError:
        return InputError(
            f"{what} stopped being finite in epoch {self.state.epoch}; the last good checkpoint and "
            "model are intact. Train again with a lower learning_rate"
        )

    def _epochs(self) -> float:
        return self.state.iteration / len(self.batches)

    def _groups(self) -> list[dict[str, Any]]:
        return [group for optimizer in self.method.optimizers for group in optimizer.param_groups]

    @contextmanager
    def _noting_signals(self) -> Iterator[None]:
        """Let SIGTERM and Ctrl-C end the run between two steps, where its state is whole."""
        numbers = (
            (signal.SIGTERM, signal.SIGINT) if threading.current_thread() is threading.main_thread() else ()
        )
        earlier = {
            number: signal.signal(number, lambda number, _: setattr(self, "_signal", number))
            for number in numbers
        }
        try:
            yield
        finally:
            for number, handler in earlier.items():
                signal.signal(number, handler)
