"""Run the project's own bundles from Python, as ``python -m monai.bundle run`` does."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from monai.bundle import ConfigWorkflow

BUNDLE_NAMES = ("comp_cyclegan_hn", "unet_abdomen_sct", "cgan_abdomen_ssct")
#: Inside the package where it was installed from a wheel, and beside it in a checkout.
BUNDLES = next(folder / "bundles" for folder in Path(__file__).parents[1:3] if (folder / "bundles").is_dir())


def open_workflow(bundle: str, configs: Sequence[str], **settings: Any) -> "ConfigWorkflow":
    """``configs`` are file names without ``.yaml``: a main config, then its overlays."""
    from monai.bundle import ConfigWorkflow

    files = [str(BUNDLES / bundle / "configs" / f"{name}.yaml") for name in configs]
    # Absolute, so that no path starts with a character that means something in a config.
    settings = {
        key: str(value.absolute()) if isinstance(value, Path) else value for key, value in settings.items()
    }
    workflow = ConfigWorkflow(files, workflow_type="train" if configs[0] == "train" else "infer", **settings)
    workflow.initialize()
    return workflow
