"""What a training run keeps: ``model.pt``, the ``checkpoint.pt`` to resume from, and its curves."""

import json
import logging
import math
import shutil
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import torch

from synthetic_ct import ranks
from synthetic_ct.configs import ours_with_same_inference
from synthetic_ct.data.profile import Profile
from synthetic_ct.errors import InputError
from synthetic_ct.io import replacing
from synthetic_ct.model import Model, ModelFile
from synthetic_ct.model.provenance import Provenance
from synthetic_ct.training.migration import changes_since_format_1, from_format_1

logger = logging.getLogger(__name__)

FORMAT_VERSION = 2
#: Settings that say where and how long a run works, not what it learns. Its cases are compared by content.
_MAY_CHANGE = {
    *("max_epochs", "max_minutes", "checkpoint_minutes", "device", "num_workers"),
    *("bundle_root", "dataset_dir", "output_dir", "cache_dir", "imports", "finalize", "_meta_"),
}


class RunFolder:
    """``settings`` are the config's entries as they were written, which a resumed run must share."""

    def __init__(
        self, output_dir: str | Path, *, settings: Mapping[str, Any], bundle_root: str | Path, recipe: str
    ) -> None:
        self.bundle_root = Path(bundle_root).expanduser().absolute()
        self.recipe, self.task = recipe, settings.get("_meta_", {}).get("task")
        self.path = Path(output_dir).expanduser()
        self.model_path = self.path / "model.pt"
        self.checkpoint_path = self.path / "checkpoint.pt"
        plain = json.loads(json.dumps(settings, default=str))
        self.settings = {key: value for key, value in plain.items() if key not in _MAY_CHANGE}

    def read_checkpoint(self) -> dict[str, Any] | None:
        """The state to resume from, or None for a new run. A folder that is neither is refused."""
        if not self.checkpoint_path.exists():
            if self.model_path.exists() or (self.path / "fold_0").exists():
                raise InputError(
                    f"{self.path} holds a model that is not this run's; choose another output_dir"
                )
            self.path.mkdir(parents=True, exist_ok=True)
            return None
        state = load_checkpoint(self.checkpoint_path)
        before, now = state["settings"], self.settings
        if state["format_version"] == FORMAT_VERSION:
            changed = [key for key in before | now if before.get(key) != now.get(key)]
            state["recipe_changes"] = []
        else:
            changed, state["recipe_changes"] = changes_since_format_1(before, now)
        if changed:
            listed = "; ".join(
                f"{key} was {before.get(key)!r:.80}, and is now {now.get(key)!r:.80}" for key in changed[:3]
            )
            more = f"; and {len(changed) - 3} more" if len(changed) > 3 else ""
            raise InputError(
                f"{self.path} holds a run with other settings ({listed}{more}); choose another output_dir"
            )
        for leftover in self.path.glob(".partial-*"):
            shutil.rmtree(leftover)
        return state

    def check_cases(self, before: Mapping[str, str], now: Mapping[str, str]) -> None:
        kinds = {
            "new": now.keys() - before.keys(),
            "missing": before.keys() - now.keys(),
            "changed": {name for name in before.keys() & now.keys() if before[name] != now[name]},
        }
        if listed := "; ".join(
            f"{kind}: {', '.join(sorted(names))}" for kind, names in kinds.items() if names
        ):
            raise InputError(f"{self.path} holds a run on other cases ({listed}); choose another output_dir")

    def write_checkpoint(self, state: Mapping[str, Any]) -> None:
        if ranks.is_writer():
            with replacing(self.path, durable=True) as staged:
                whole = {"format_version": FORMAT_VERSION, "settings": self.settings, **state}
                whole["bundle_root"] = str(self.bundle_root)
                torch.save(whole, staged / self.checkpoint_path.name)

    def keep_if_best(
        self,
        model: Model,
        scores: Mapping[str, float],
        provenance: Provenance,
        *,
        cohort: Profile,
        method: str,
        parent: Mapping[str, Any] | None = None,
    ) -> bool:
        """The best score so far is the one in ``model.pt`` itself, so the two can never disagree.

        With no pair to validate on, the latest weights are kept.
        """
        file = ModelFile(self.model_path)
        if not ranks.is_writer():
            return False
        if self.model_path.exists() and scores.get("mae_hu", math.nan) >= file.validation.mae_hu:
            return False
        provenance.write_patients(self.path)
        network = model.description["network"]["name"].rpartition(".")[2]
        training = {
            "validation": dict(scores),
            "scans": provenance.scans,
            "cohort": cohort,
            "recipe": {"name": self.recipe, "method": f"{network}, {method}"},
            "task": self.task,
            "parent": parent,
            "infers_as": ours_with_same_inference(self.bundle_root),
        }
        file.save(model, training=training)
        return True

    def holds_parent(self) -> bool:
        """Whether fine-tuning has yet to beat the model that it began with."""
        return bool((ModelFile(self.model_path).record["training"].get("parent") or {}).get("is_unchanged"))

    def plot(self, group: str, values: Mapping[str, float], step: int) -> None:
        if ranks.is_writer():
            for name, value in values.items():
                if not math.isnan(value):
                    self.board.add_scalar(f"{group}/{name}", value, step)
            self.board.flush()

    @cached_property
    def board(self) -> Any:
        from torch.utils.tensorboard import SummaryWriter

        return SummaryWriter(str(self.path / "tensorboard"))


def load_checkpoint(path: Path) -> dict[str, Any]:
    try:
        state = torch.load(path, map_location="cpu", weights_only=True)
        version = state["format_version"]
    except Exception as error:  # a damaged file fails in many ways
        raise InputError(f"{path} is damaged, or is not a training checkpoint") from error
    if version == 1:
        return from_format_1(state)
    if version != FORMAT_VERSION:
        raise InputError(
            f"{path} has format version {version}, and this release reads up to version {FORMAT_VERSION}"
        )
    return state
