"""Run the project's own bundles from Python, as ``python -m monai.bundle run`` does."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from monai.bundle import ConfigWorkflow

BUNDLES = Path(__file__).parents[2] / "bundles"


def open_workflow(bundle: str, configs: Sequence[str], **settings: Any) -> ConfigWorkflow:
    """``configs`` are file names without ``.yaml``: a main config, then its overlays."""
    files = [str(BUNDLES / bundle / "configs" / f"{name}.yaml") for name in configs]
    # Absolute, so that no path starts with a character that means something in a config.
    settings = {
        key: str(value.absolute()) if isinstance(value, Path) else value for key, value in settings.items()
    }
    workflow = ConfigWorkflow(files, workflow_type="train" if configs[0] == "train" else "infer", **settings)
    workflow.initialize()
    return workflow
