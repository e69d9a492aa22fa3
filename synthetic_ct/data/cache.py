"""Pre-processed cases on disk, so that a cohort need not fit in memory and is prepared only once."""

import hashlib
import json
import shutil
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from monai.data import MetaTensor

from custom_transforms.base import Data
from custom_transforms.geometry.axial import Axial
from synthetic_ct import __version__
from synthetic_ct.data.case import Case
from synthetic_ct.io import replacing

_PREFIX = "case-"


@dataclass(frozen=True)
class StoredCase:
    name: str
    folder: Path
    facts: dict[str, Any]  # all that is neither an image nor an array
    affines: dict[str, list | None]  # of each image, and None for each plain array

    def load(self, slices: slice = slice(None), mr_slices: np.ndarray | None = None) -> Data:
        """The case, with only the chosen slices of each image read from disk.

        ``mr_slices`` gives the MR several channels: it has the slice to read for each (channel, slice).
        """
        data = {"name": self.name, **self.facts}
        for key, affine in self.affines.items():
            stored = np.load(self.folder / f"{key}.npy", mmap_mode="r")
            if affine is None:
                data[key] = np.array(stored)
            else:
                to_volume = np.diag([slices.step or 1.0, 1, 1, 1])
                to_volume[0, 3] = slices.start or 0
                voxels = stored[0, mr_slices] if key == "mr" and mr_slices is not None else stored[:, slices]
                data[key] = Axial(np.array(voxels), affine @ to_volume.astype(float)).image()
        return data


class Cache:
    """A folder of prepared cases, each filed under the state of its files and the settings that made it."""

    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder).expanduser()

    def get(self, case: Case, settings: str, prepare: Callable[[], Data]) -> StoredCase:
        files = case.files()
        stamps = [
            (str(file.resolve()), (stat := file.stat()).st_size, stat.st_mtime_ns, stat.st_ctime_ns)
            for file in files
        ]
        key = hashlib.sha256(repr((__version__, settings, case.choices, stamps)).encode()).hexdigest()
        folder = self.folder / f"{_PREFIX}{key[:24]}"
        if not (folder / "index.json").exists():
            self._store(prepare() | {"digest": _digest(files)}, folder)
        return StoredCase(
            case.name, folder, **json.loads((folder / "index.json").read_text(encoding="utf-8"))
        )

    def clear(self) -> None:
        for entry in [*self.folder.glob(f"{_PREFIX}*"), *self.folder.glob(".partial-*")]:
            shutil.rmtree(entry)
        with suppress(OSError):  # it holds other files, or was never made
            self.folder.rmdir()

    def _store(self, data: Data, folder: Path) -> None:
        facts, affines = {}, {}
        try:
            with replacing(folder) as staged:
                for key, value in data.items():
                    if isinstance(value, MetaTensor | np.ndarray):
                        image = Axial.of(value) if isinstance(value, MetaTensor) else None
                        np.save(staged / f"{key}.npy", np.ascontiguousarray(image.voxels if image else value))
                        affines[key] = image.affine.tolist() if image else None
                    elif key not in ("name", "series"):
                        facts[key] = value
                (staged / "index.json").write_text(
                    json.dumps({"facts": facts, "affines": affines}), encoding="utf-8"
                )
        except OSError:
            if not (folder / "index.json").exists():  # or else another rank stored it first
                raise


def _digest(files: list[Path]) -> str:
    """Of the files' contents alone, so that a cohort is known again after it was copied."""
    digests = []
    for file in files:
        with file.open("rb") as stream:
            digests.append(hashlib.file_digest(stream, "sha256").digest())
    return hashlib.sha256(b"".join(sorted(digests))).hexdigest()[:16]
