"""What happens round the training steps: reporting, validation and saving."""

import logging
import math
from collections import defaultdict
from collections.abc import Mapping
from datetime import timedelta
from functools import cached_property
from pathlib import Path
from statistics import fmean
from typing import Any

from ignite.engine import Events
from torch import nn

from custom_transforms.base import require_number
from synthetic_ct.data import Pairs
from synthetic_ct.errors import InputError
from synthetic_ct.evaluation import Validator
from synthetic_ct.evaluation.report.figures import Overview
from synthetic_ct.inference import ModelFile
from synthetic_ct.inference.provenance import Provenance
from synthetic_ct.training.trainer import Trainer

logger = logging.getLogger(__name__)

_PICTURES = 4
_SETTLING_ITERATIONS = 100  # until then, running statistics still remember their starting values


class TensorBoard:
    """Curves and pictures in ``<output_dir>/tensorboard``. Attach it to the evaluator."""

    def __init__(self, output_dir: str | Path) -> None:
        self.folder = Path(output_dir).expanduser() / "tensorboard"
        self.step = 0

    def attach(self, evaluator: Validator) -> None:
        evaluator.add_event_handler(Events.ITERATION_COMPLETED, self._add_picture)
        evaluator.add_event_handler(Events.COMPLETED, lambda: self.add("validation", evaluator.state.metrics))

    def add(self, group: str, values: Mapping[str, float]) -> None:
        for name, value in values.items():
            if not math.isnan(value):
                self._writer.add_scalar(f"{group}/{name}", value, self.step)
        self._writer.flush()

    def _add_picture(self, evaluator: Any) -> None:
        if (number := evaluator.state.iteration) <= _PICTURES:
            picture = Overview(evaluator.state.output).strip()
            self._writer.add_image(f"MR, sCT, CT/{number}", picture, self.step, dataformats="HW")

    @cached_property
    def _writer(self) -> Any:
        from torch.utils.tensorboard import SummaryWriter

        return SummaryWriter(str(self.folder))


class Progress:
    """Report the mean losses and the time left every few seconds, to the log and to TensorBoard."""

    def __init__(self, *, board: TensorBoard, every_seconds: float = 15.0) -> None:
        self.board = board
        self.every_seconds = every_seconds
        self._losses: dict[str, list[float]] = defaultdict(list)
        self._due_seconds = 0.0

    def attach(self, trainer: Trainer) -> None:
        trainer.add_event_handler(Events.STARTED, self._introduce)
        trainer.add_event_handler(Events.ITERATION_COMPLETED, self._report)

    def _introduce(self, trainer: Trainer) -> None:
        dataset, runtime = trainer.batches.dataset, trainer.runtime
        precision = runtime.precision(trainer.method.generator)
        logger.info(
            "Training on %d slices of %d cases, on %s in %s",
            len(dataset),
            len(dataset.prepared),
            runtime.device,
            precision,
        )

    def _report(self, trainer: Any) -> None:
        self.board.step = trainer.state.iteration
        for name, loss in trainer.state.output.items():
            self._losses[name].append(loss)
        seconds, share = trainer.budget.seconds_spent, trainer.share_spent
        if seconds < self._due_seconds and share < 1:
            return
        means = {name: fmean(losses) for name, losses in self._losses.items()}
        self._losses.clear()
        self._due_seconds = seconds + self.every_seconds
        left = timedelta(seconds=round(seconds * (1 - share) / share))
        logger.info("%3.0f%%  epoch %d  %s left  %s", 100 * share, trainer.state.epoch, left, _listed(means))
        self.board.add("loss", means)


class Validation:
    """Validate when training ends, and before that at most ``max_validations`` times, evenly spread.

    Two validations are at least ``interval`` epochs apart.
    """

    def __init__(self, *, validator: Validator, interval: int = 1, max_validations: int = 10) -> None:
        require_number("val_interval", interval, low=1)
        require_number("max_validations", max_validations, low=1)
        self.validator = validator
        self.interval = interval
        self.max_validations = max_validations
        self._last_epoch = self._last_stage = 0

    def attach(self, trainer: Trainer) -> None:
        trainer.add_event_handler(Events.EPOCH_COMPLETED, self._validate_if_due)
        trainer.add_event_handler(Events.COMPLETED, self.validator.run)

    def _validate_if_due(self, trainer: Trainer) -> None:
        epoch, stage = trainer.state.epoch, int(trainer.share_spent * self.max_validations + 1e-9)
        if self._last_stage < stage < self.max_validations and epoch >= self._last_epoch + self.interval:
            self._last_epoch, self._last_stage = epoch, stage
            self.validator.run()


class FreezeBatchNorm:
    """Fix the generator's batch-norm statistics once the share ``after`` of the budget is spent.

    The statistics of small batches are noisy, and inference would inherit whichever noise came last.
    With them fixed, the rest of training tunes the very network that inference runs.
    """

    def __init__(self, *, after: float = 0.7) -> None:
        require_number("after", after, low=0, high=1)
        self.after = after

    def attach(self, trainer: Trainer) -> None:
        trainer.add_event_handler(Events.ITERATION_COMPLETED, self)

    def __call__(self, trainer: Trainer) -> None:
        if trainer.share_spent >= self.after and trainer.state.iteration >= _SETTLING_ITERATIONS:
            for layer in trainer.method.generator.modules():
                if isinstance(layer, nn.BatchNorm2d):
                    layer.eval()


class KeepBest:
    """Write ``<output_dir>/model.pt`` whenever validation gives the lowest MAE so far."""

    def __init__(self, output_dir: str | Path, *, trained_on: Pairs, pretrained: str | None = None) -> None:
        self.trained_on = trained_on
        self.pretrained = pretrained
        self.file = ModelFile(Path(output_dir, "model.pt"))
        self.best_mae_hu = math.inf

    def check(self) -> None:
        """Refuse, before any time is spent, a folder that cannot be written or that holds a model."""
        if self.file.path.exists():
            raise InputError(f"{self.file.path} exists already; choose another output_dir, or delete it")
        self.file.path.parent.mkdir(parents=True, exist_ok=True)

    def attach(self, evaluator: Validator) -> None:
        evaluator.add_event_handler(Events.COMPLETED, self)

    def __call__(self, evaluator: Validator) -> None:
        scores = evaluator.state.metrics
        is_best = scores["mae_hu"] < self.best_mae_hu
        if is_best:
            self.best_mae_hu = scores["mae_hu"]
            provenance = Provenance.of(ModelFile(self.pretrained)) if self.pretrained else Provenance()
            provenance.add("training", self.trained_on.prepared)
            provenance.add("validation", evaluator.dataset.prepared)
            provenance.write_patients(self.file.path.parent)
            record = {"validation": dict(scores), "scans": provenance.scans}
            self.file.save(evaluator.scorer.synthesizer.model, training=record)
        saved = f"; saved {self.file.path}" if is_best else ""
        logger.info("Validated on %d cases: %s%s", len(evaluator.dataset.prepared), _listed(scores), saved)


def _listed(values: Mapping[str, float]) -> str:
    return "  ".join(f"{name} {value:.4g}" for name, value in values.items())
