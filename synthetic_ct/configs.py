"""Find a bundle's configs, and run them from Python as ``python -m monai.bundle run`` does."""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from synthetic_ct.errors import InputError

if TYPE_CHECKING:  # MONAI takes seconds to import, and --help should not
    from monai.bundle import ConfigWorkflow

BUNDLE_NAMES = ("comp_cyclegan_hn", "unet_abdomen_sct", "cgan_abdomen_ssct")
_PACKAGE = Path(__file__).parent
#: Inside the package where it was installed from a wheel, and beside it in a checkout.
BUNDLES = _PACKAGE / "bundles" if (_PACKAGE / "bundles").is_dir() else _PACKAGE.parent / "bundles"


def bundle_folder(bundle: str | Path) -> Path:
    """One of our bundles by its bare name, or any bundle by its folder."""
    folder = BUNDLES / bundle if bundle in BUNDLE_NAMES else Path(bundle).expanduser()
    if not (folder / "configs/metadata.json").is_file():
        raise InputError(f"{bundle} is neither a bundle's folder nor one of {', '.join(BUNDLE_NAMES)}")
    return folder.absolute()


def metadata_of(folder: Path) -> dict[str, Any]:
    return json.loads((folder / "configs/metadata.json").read_text(encoding="utf-8"))


def checked_name(name: str) -> str:
    """A bundle's name, which becomes that of a folder."""
    if not re.fullmatch(r"\w[\w .-]*", name):
        raise InputError(f"a bundle's name must be letters, digits and _ . -, not {name!r}")
    return name


def config_file(folder: Path, name: str | Path) -> Path:
    """One of a bundle's configs by its name, such as ``tuned``, or any other by its path."""
    own = [folder / "configs" / f"{name}{suffix}" for suffix in (".yaml", ".json", "")]
    candidates = [Path(name).expanduser(), *(own if isinstance(name, str) else [])]
    if found := next((file for file in candidates if file.suffix and file.is_file()), None):
        return found.absolute()
    raise InputError(f"{name} is neither a file nor a config of the bundle {folder.name}")


def ours_with_same_inference(folder: Path) -> str | None:
    """Which of our bundles a copy still infers as, if any. Its models then need nothing else of it."""
    from monai.bundle import ConfigParser

    def inference(root: Path) -> dict[str, Any] | None:
        file = root / "configs/inference.yaml"
        return ConfigParser.load_config_file(file) if file.is_file() else None

    own = inference(folder)
    return next((name for name in BUNDLE_NAMES if own and own == inference(BUNDLES / name)), None)


def open_workflow(bundle: str | Path, configs: Sequence[str | Path], **settings: Any) -> "ConfigWorkflow":
    """``configs`` are a main config and then its overlays. What they would ignore is refused."""
    from monai.bundle import ConfigWorkflow

    from synthetic_ct.workflow import check_settings

    files = [str(config_file(bundle_folder(bundle), name)) for name in configs]
    # Absolute, so that no path starts with a character that means something in a config.
    settings = {
        key: str(value.absolute()) if isinstance(value, Path) else value for key, value in settings.items()
    }
    workflow = ConfigWorkflow(files, workflow_type="train" if configs[0] == "train" else "infer", **settings)
    check_settings(workflow.parser, files, settings)
    workflow.initialize()
    return workflow
