"""Synthesise a folder of cases, and write the results."""

import json
import logging
import time
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path

from ignite.engine import Engine

from synthetic_ct import __version__
from synthetic_ct.data import Case
from synthetic_ct.errors import InputError, naming_case, raise_together
from synthetic_ct.inference.synthesis import Synthesis, Synthesizer
from synthetic_ct.io import replacing, write_nifti

logger = logging.getLogger(__name__)


class ResultWriter:
    """Write ``<output_dir>/<case>/sct.nii.gz`` and ``qa.json``: both, or neither."""

    def __init__(self, output_dir: str | Path) -> None:
        self.output_dir = Path(output_dir).expanduser()

    def __call__(self, case: Case, synthesis: Synthesis, *, precision: str) -> Path:
        qa = {
            "case": case.name,
            **asdict(synthesis.restoration),
            "precision": precision,
            "version": __version__,
        }
        with replacing(self.output_dir / case.name) as folder:
            write_nifti(synthesis.sct, folder / "sct.nii.gz", description="Synthetic CT. For research only.")
            (folder / "qa.json").write_text(json.dumps(qa, indent=2) + "\n")
        return self.output_dir / case.name / "sct.nii.gz"


class CaseRunner(Engine):
    """Synthesise each case. A bad case fails the run, but only after the others are done."""

    def __init__(self, *, dataset: Iterable[Case], synthesizer: Synthesizer, writer: ResultWriter) -> None:
        super().__init__(self._iteration)
        self.dataset = dataset
        self.synthesizer = synthesizer
        self.writer = writer

    def run(self) -> None:  # type: ignore[override]
        cases = list(self.dataset)
        self.errors: list[InputError] = []
        super().run(cases)
        raise_together(self.errors, outcome=f"{len(self.errors)} of {len(cases)} case(s) failed")

    def _iteration(self, _: Engine, case: Case) -> None:
        started, synthesizer = time.perf_counter(), self.synthesizer
        try:
            with naming_case(case.name):
                contour = case.read("contour") if synthesizer.model.with_contour else None
                synthesis = synthesizer(case.read("mr"), contour)
                result = self.writer(case, synthesis, precision=synthesizer.precision)
        except InputError as error:
            logger.error("%s", error)
            self.errors.append(error)
            return
        restoration = synthesis.restoration
        restored = f", {restoration.restored_depth_mm:g} mm restored" if restoration.restored_slices else ""
        logger.info("%s (%.1f s%s)", result, time.perf_counter() - started, restored)
        if restoration.unrestored_slices:
            logger.warning(
                "case %s: %d slices below the head are cut off too, and were not restored",
                case.name,
                restoration.unrestored_slices,
            )
