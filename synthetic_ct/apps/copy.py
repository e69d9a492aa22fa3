"""``synthetic-ct copy``: a bundle to edit, perhaps under a name and for a site of its own."""

import json
import re
import shutil
from pathlib import Path

from synthetic_ct.configs import BUNDLES, checked_name, metadata_of
from synthetic_ct.errors import InputError
from synthetic_ct.io.atomic import replacing


def copy_bundle(bundle: str, out: Path, *, name: str | None = None, site: str | None = None) -> Path:
    name = checked_name(name or bundle)
    if (out / name).exists():
        raise InputError(f"{out / name} exists already")
    with replacing(out / name) as folder:
        ignored = shutil.ignore_patterns("models", "eval", "__pycache__")
        shutil.copytree(BUNDLES / bundle, folder, ignore=ignored, dirs_exist_ok=True)
        metadata, card = metadata_of(folder) | {"name": name}, folder / "docs/README.md"
        text = card.read_text(encoding="utf-8").replace(f"# {bundle}\n", f"# {name}\n", 1)
        if site:
            metadata["task"] = f"MR to synthetic CT: {site}"
            metadata["description"] = description = f"Turns an MR of the {site} into a synthetic CT"
            text = re.sub(
                r"(?<=## Description\n\n).*?(?=\n\n## )", lambda _: f"{description}.", text, flags=re.S
            )
        card.write_text(text, encoding="utf-8")
        (folder / "configs/metadata.json").write_text(json.dumps(metadata, indent=2) + "\n", encoding="utf-8")
    return out / name
