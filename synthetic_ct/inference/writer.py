import json
from dataclasses import asdict
from pathlib import Path

from custom_transforms.axial import Axial
from synthetic_ct import __version__
from synthetic_ct.data import Case
from synthetic_ct.errors import InputError
from synthetic_ct.inference.synthesis import Synthesis, Synthesizer
from synthetic_ct.io import replacing, write_nifti
from synthetic_ct.io.dicom import Identity, Scanner, SeriesLabel, write_ct_series

_DESCRIPTION = "SYNTHETIC CT from MR - RESEARCH ONLY"
_DISAGREEMENT = "disagreement.nii.gz"
_NAMES = {"nifti": "sct.nii.gz", "dicom": "dicom"}


class ResultWriter:
    """Write ``<output_dir>/<case>/``: ``qa.json`` with ``sct.nii.gz`` or ``dicom/``, whole or not at all."""

    def __init__(
        self,
        output_dir: str | Path,
        *,
        output_format: str = "auto",
        identity: Identity | None = None,
        scanner: Scanner | None = None,
    ) -> None:
        if output_format not in ("auto", *_NAMES):
            raise InputError(f"output_format must be auto, nifti or dicom, not {output_format!r}")
        self.output_dir = Path(output_dir).expanduser()
        self.output_format = output_format
        self.identity = identity or Identity()
        self.scanner = scanner or Scanner()

    def check(self, case_count: int) -> None:
        if self.identity.patient_id and case_count > 1:
            raise InputError(
                f"patient_id would label {case_count} cases as one patient; run them one at a time"
            )

    def __call__(self, case: Case, synthesis: Synthesis, synthesizer: Synthesizer) -> Path:
        source, model, folder = case.series("mr"), synthesizer.model, self.output_dir / case.name
        output_format = self.output_format if self.output_format != "auto" else "dicom" if source else "nifti"
        name, is_ours = _NAMES[output_format], (folder / "qa.json").exists()
        if (folder / name).exists() and not is_ours:
            raise InputError(
                f"{folder / name} exists and is not an earlier result; choose another output_dir"
            )
        levels = model.levels
        qa = {
            "case": case.name,
            **asdict(synthesis.restoration),
            "bundle": model.bundle,
            "model_sha256": synthesizer.fingerprint,
            "levels": levels and {"thresholds_hu": levels.thresholds_hu, "levels_hu": levels.levels_hu},
            "precision": synthesizer.precision,
            "version": __version__,
        }
        # An earlier result in the other format would no longer be what qa.json describes.
        with replacing(folder, stale=(*_NAMES.values(), _DISAGREEMENT) if is_ours else ()) as staged:
            if output_format == "nifti":
                write_nifti(synthesis.sct, staged / name, description=_DESCRIPTION)
            else:
                derivation = (
                    f"Synthesised from MR by the model {model.bundle}, SHA-256 {synthesizer.fingerprint}"
                )
                write_ct_series(
                    Axial.of(synthesis.sct),
                    staged / name,
                    label=SeriesLabel(_DESCRIPTION, derivation[:1024]),
                    source=source,
                    identity=self.identity,
                    scanner=self.scanner,
                    discrete=levels is not None,
                )
            if synthesis.disagreement is not None:
                write_nifti(
                    synthesis.disagreement, staged / _DISAGREEMENT, description="SD between models, HU"
                )
            (staged / "qa.json").write_text(json.dumps(qa, indent=2) + "\n")
        return folder / name
