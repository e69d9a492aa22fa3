"""Which patients a model has seen, so that it is not scored on them by mistake.

The model file holds hashes of the voxels, which identify no one and may be shared. Hashes of patient IDs
could be reversed by trying every ID, so they stay beside it, in the run's ``patients.json``.
"""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from custom_transforms.base import Data
from synthetic_ct.inference.model_file import ModelFile

_USES = ("training", "validation")
_PATIENTS_FILE = "patients.json"


@dataclass
class Provenance:
    scans: dict[str, list[str]] = field(default_factory=lambda: {use: [] for use in _USES})
    patients: dict[str, list[str]] = field(default_factory=lambda: {use: [] for use in _USES})

    @classmethod
    def of(cls, model_file: ModelFile) -> "Provenance":
        provenance = cls()
        provenance.scans |= model_file.record["training"].get("scans", {})
        if (file := model_file.path.with_name(_PATIENTS_FILE)).exists():
            provenance.patients |= json.loads(file.read_text(encoding="utf-8"))
        return provenance

    def add(self, use: str, pairs: Iterable[Data]) -> None:
        for pair in pairs:
            self.scans[use] += pair["fingerprints"]
            self.patients[use] += _patient_hashes(pair)

    def use_of(self, pair: Data) -> str | None:
        own = {*pair["fingerprints"], *_patient_hashes(pair)}
        return next((use for use in _USES if own.intersection(self.scans[use] + self.patients[use])), None)

    def write_patients(self, folder: Path) -> None:
        if any(self.patients.values()):
            (folder / _PATIENTS_FILE).write_text(json.dumps(self.patients) + "\n", encoding="utf-8")


def _patient_hashes(pair: Data) -> list[str]:
    return [hashlib.sha256(key.encode()).hexdigest()[:16] for key in pair["patient_keys"]]
