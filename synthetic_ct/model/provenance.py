"""Which patients a model has seen, so that it is not scored on them by mistake.

The model file holds hashes of the voxels, which identify no one and may be shared. Hashes of patient IDs
could be reversed by trying every ID, so they stay beside it, in the run's ``patients.json``.
"""

import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from custom_transforms.base import Data
from synthetic_ct.data.cache import StoredCase
from synthetic_ct.io import replacing
from synthetic_ct.model.model_file import ModelFile

_USES = ("training", "validation")
_PATIENTS_FILE = "patients.json"


@dataclass
class Provenance:
    scans: dict[str, list[str]] = field(default_factory=lambda: {use: [] for use in _USES})
    patients: dict[str, list[str]] = field(default_factory=lambda: {use: [] for use in _USES})

    @classmethod
    def of(cls, model_file: ModelFile) -> "Provenance":
        provenance = cls()
        for member in model_file.members:
            file = member.path.with_name(_PATIENTS_FILE)
            patients = json.loads(file.read_text(encoding="utf-8")) if file.exists() else {}
            for use in _USES:
                provenance.scans[use] += member.record["training"].get("scans", {}).get(use, [])
                provenance.patients[use] += patients.get(use, [])
        return provenance

    def add(self, use: str, cases: Iterable[StoredCase]) -> None:
        for case in cases:
            self.scans[use] += case.facts["fingerprints"]
            self.patients[use] += case.facts["patient_hashes"]

    def use_of(self, pair: Data) -> str | None:
        own = {*pair["fingerprints"], *pair["patient_hashes"]}
        return next((use for use in _USES if own.intersection(self.scans[use] + self.patients[use])), None)

    def write_patients(self, folder: Path) -> None:
        if any(self.patients.values()):
            with replacing(folder) as staged:
                (staged / _PATIENTS_FILE).write_text(json.dumps(self.patients) + "\n", encoding="utf-8")
