"""``synthetic-ct package``: a trained run as a self-contained bundle for a model zoo."""

import hashlib
import json
import logging
import re
import shutil
from importlib import import_module
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch
import yaml
from monai.bundle import ConfigParser

from custom_transforms.mr_intensity import MRWindow
from synthetic_ct.apps.bundles import BUNDLE_NAMES, BUNDLES
from synthetic_ct.apps.model_card import model_card
from synthetic_ct.errors import InputError
from synthetic_ct.inference import ModelFile
from synthetic_ct.io import replacing
from synthetic_ct.training.run_folder import load_checkpoint

logger = logging.getLogger(__name__)

_PACKAGES = ("custom_networks", "custom_transforms", "synthetic_ct")
_REQUIREMENTS = (
    *(
        "monai",
        "torch",
        "numpy",
        "contourpy",
        "fire",
        "jinja2",
        "matplotlib",
        "nibabel",
        "opencv-python-headless",
    ),
    *("pydicom", "python-gdcm", "pytorch-ignite", "pyyaml", "scipy", "simpleitk", "tensorboard"),
)
#: Settings that describe one hospital's files, and may identify its patients.
_LOCAL = ("pretrained", "patient_pattern", "series", "ct_series", "structure", "head_above_mm")
_LARGE_BYTES = 25 * 2**20
# A config is not told where it lies, and cannot import our code until it knows. So this one entry has to be
# Python: every MONAI command that reads a config has its path in a variable of one of these two names.
_BUNDLE_ROOT = (
    "$next((str(pathlib.Path(monai.utils.ensure_tuple(found)[0]).resolve().parents[up]) "
    "for frame in inspect.stack(0) for found, up in [(frame.frame.f_locals.get('config_file'), 1), "
    "(getattr(frame.frame.f_locals.get('self'), '__dict__', {}).get('config_root_path'), 0)] if found), '.')"
)


def package_run(run: Path, out: Path, *, weights_url: str | None = None) -> Path:
    model_file = ModelFile(run / "model.pt")
    name = model_file.record["model"]["bundle"]
    if name not in BUNDLE_NAMES:
        raise InputError(f"{model_file.path} is of the bundle {name}, which is not one of ours")
    state = load_checkpoint(_checkpoint_of(run))
    if taken := [path for path in (out / name, out / f"{name}.zip") if path.exists()]:
        raise InputError(f"{taken[0]} exists already; choose another folder, or delete it")

    source = BUNDLES / name
    model_file.part("network")  # refuses a network that is not ours
    configs = {
        config: ConfigParser.load_config_file(source / f"configs/{config}.yaml")
        for config in ("train", "inference", "evaluate")
    }
    configs["train"] |= (
        state["settings"] | state["budget"] | {key: None for key in _LOCAL if key in configs["train"]}
    )
    configs["train"]["output_dir"] = "$@bundle_root + '/run'"  # models/ holds the published weights
    for config in ("inference", "evaluate"):
        del configs[config]["untrained_network"]
        description = model_file.record["model"]["network"]
        configs[config]["network_def"] = {
            "_target_": f"custom_networks.{description['name']}",
            **description["arguments"],
        }
    _check_shareable(configs["train"])

    with replacing(out) as staged:
        bundle = staged / name
        for folder in ("configs", "models", "docs"):
            (bundle / folder).mkdir(parents=True)
        for config, content in configs.items():
            _write_json(bundle / f"configs/{config}.json", _standing_alone(content))
        metadata = _metadata(source, model_file)
        _write_json(bundle / "configs/metadata.json", metadata)
        for file in ("LICENSE", "configs/logging.conf"):
            shutil.copy(source / file, bundle / file)
        for package in _PACKAGES:
            code = Path(str(import_module(package).__file__)).parent
            shutil.copytree(
                code,
                bundle / package,
                ignore=shutil.ignore_patterns("__pycache__", "apps", "api.py", "bundles"),
            )
        _write_weights(model_file, bundle, weights_url)
        (bundle / "requirements.txt").write_text(
            "".join(f"{each}=={_version(each)}\n" for each in _REQUIREMENTS)
        )
        (bundle / "docs/README.md").write_text(model_card(source, model_file.record, state), encoding="utf-8")
        shutil.make_archive(str(bundle), "zip", staged, name)
    logger.info(
        "Wrote %s and its zip. Describe your data in its docs/README.md before you share it.", out / name
    )
    return out / name


def _checkpoint_of(run: Path) -> Path:
    """The run's own, or for cross-validation that of the fold whose model was chosen."""
    model = (run / "model.pt").read_bytes()
    for folder in [run, *sorted(run.glob("fold_*"))]:
        if (folder / "checkpoint.pt").exists() and (folder / "model.pt").read_bytes() == model:
            return folder / "checkpoint.pt"
    raise InputError(f"{run} has no checkpoint.pt, which holds the settings that its model was trained with")


def _check_shareable(config: dict[str, Any]) -> None:
    for key, value in config.items():
        if re.search(r"""["'](~|/|[A-Za-z]:\\\\)[^"']*[/\\]""", json.dumps(value)):
            raise InputError(f"the setting {key} holds a local path, which a shared bundle must not")
        for target in re.findall(r'"_target_": "(\w+)\.', json.dumps(value)):
            if target not in (*_PACKAGES, "torch", "monai", "ignite"):
                raise InputError(
                    f"the setting {key} needs the package {target}, which the bundle would not carry"
                )


def _standing_alone(config: dict[str, Any]) -> dict[str, Any]:
    """Make each of our components wait until the bundle's own folder is on Python's path."""

    def requiring_code(value: Any) -> Any:
        if isinstance(value, list):
            return [requiring_code(each) for each in value]
        if not isinstance(value, dict):
            return value
        is_ours = str(value.get("_target_")).startswith(_PACKAGES)
        return {key: requiring_code(each) for key, each in value.items()} | (
            {"_requires_": "@code"} if is_ours else {}
        )

    return requiring_code(config) | {
        "imports": ["$import inspect", "$import pathlib", "$import sys"],
        "bundle_root": _BUNDLE_ROOT,
        "code": "$sys.path.insert(0, @bundle_root)",
    }


def _metadata(source: Path, model_file: ModelFile) -> dict[str, Any]:
    metadata = json.loads((source / "configs/metadata.json").read_text(encoding="utf-8"))
    versions = {name: _version(name) for name in _REQUIREMENTS}
    metadata |= {
        f"{key}_version": versions.pop(name)
        for key, name in (("monai", "monai"), ("pytorch", "torch"), ("numpy", "numpy"))
    }
    scores = model_file.record["training"]["validation"]
    metadata |= {
        "required_packages_version": versions,
        "eval_metrics": {name: score for name, score in scores.items() if score == score},
    }
    metadata["data_source"] = "See docs/README.md"

    formats, scale = metadata["network_data_format"], model_file.part("ct_scale")
    image, pred = formats["inputs"]["image"], formats["outputs"]["pred"]
    patches = model_file.part("patches")
    image["spatial_shape"] = pred["spatial_shape"] = list(patches.size)
    for step in model_file.part("preprocessing"):
        if isinstance(step, MRWindow):
            meaning = f"axial MR, with {step.window_in_words()} mapped to 0 to {step.top:g}"
            image |= {"value_range": [0, step.top], "channel_def": {"0": meaning}}
    if patches.neighbours_mm:
        image["value_range"][0] = -image["value_range"][1]
    others = [
        f"the MR {distance_mm:+g} mm further up, minus channel 0" for distance_mm in patches.neighbours_mm
    ]
    others += ["the body's contour, as 0 and 1"] * model_file.part("with_contour")
    image["channel_def"] |= {str(index): meaning for index, meaning in enumerate(others, 1)}
    if levels_hu := getattr(scale, "levels_hu", None):
        pred |= {
            "format": "segmentation",
            "value_range": [],
            "channel_def": {str(index): f"logit of {hu} HU" for index, hu in enumerate(levels_hu)},
        }
    else:
        meaning = f"synthetic CT, with -1024 to 3071 HU mapped to 0 to {scale.top:g}"
        pred |= {"format": "magnitude", "value_range": [0, scale.top], "channel_def": {"0": meaning}}
    for each in (image, pred):
        each["num_channels"] = len(each["channel_def"])
    return metadata


def _write_weights(model_file: ModelFile, bundle: Path, url: str | None) -> None:
    weights, path = torch.load(model_file.path, weights_only=True), bundle / "models/model.pt"
    del weights._metadata["synthetic_ct"]["training"][
        "scans"
    ]  # they would tell whether a given scan was used
    torch.save(weights, path)
    if path.stat().st_size > _LARGE_BYTES:
        entry = {"path": "models/model.pt", "url": url or "", "hash_type": "sha256"}
        entry["hash_val"] = hashlib.sha256(path.read_bytes()).hexdigest()
        (bundle / "large_files.yml").write_text(yaml.safe_dump({"large_files": [entry]}))
        if not url:
            logger.warning(
                "The weights are over 25 MB: put the address where you host them in large_files.yml."
            )


def _version(distribution: str) -> str:
    return version(distribution).split("+")[0]  # 2.13.0+cpu is on no public index


def _write_json(path: Path, content: Any) -> None:
    path.write_text(json.dumps(content, indent=2) + "\n", encoding="utf-8")
