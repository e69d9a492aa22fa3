import logging
import time
from collections.abc import Iterable

from ignite.engine import Engine
from monai.data import MetaTensor

from custom_transforms.axial import Axial
from synthetic_ct import ranks
from synthetic_ct.data import Case, each_case
from synthetic_ct.data.contours import read_contour
from synthetic_ct.errors import InputError, raise_together
from synthetic_ct.inference.checks import check
from synthetic_ct.inference.synthesis import Synthesizer
from synthetic_ct.inference.writer import Result, ResultWriter
from synthetic_ct.io.dicom import Series

logger = logging.getLogger(__name__)


class CaseRunner(Engine):
    """Synthesise, check and write each case. A bad one fails the run, but only after the others are done."""

    def __init__(self, *, dataset: Iterable[Case], synthesizer: Synthesizer, writer: ResultWriter) -> None:
        super().__init__(lambda _, case: self.errors.extend(each_case([case], self._write)))
        self.dataset = dataset
        self.synthesizer = synthesizer
        self.writer = writer
        self.errors: list[InputError] = []

    def run(self) -> None:  # type: ignore[override]
        cases, self.errors = list(self.dataset), []
        self.writer.check(len(cases))
        if cases := ranks.share(cases):
            super().run(cases, max_epochs=1, epoch_length=len(cases))
        raise_together(self.errors, outcome=f"{len(self.errors)} of {len(cases)} case(s) failed")

    def of_case(self, case: Case) -> Result:
        mr = case.read("mr")
        contour = read_contour(case, Axial.of(mr)).image() if self.synthesizer.model.with_contour else None
        return self.of_image(mr, contour, case.series("mr"))

    def of_image(
        self, mr: MetaTensor, contour: MetaTensor | None = None, source: Series | None = None
    ) -> Result:
        synthesis, axial = self.synthesizer(mr, contour), Axial.of(mr)
        return Result(axial, synthesis, check(axial, synthesis, self.synthesizer.cohort, source))

    def _write(self, case: Case) -> None:
        started = time.perf_counter()
        result = self.of_case(case)
        path, verdict = self.writer(case, result, self.synthesizer), result.check.verdict
        depth_mm, reasons = result.synthesis.restoration.restored_depth_mm, "; ".join(result.check.reasons)
        if verdict == "fail":
            raise InputError(f"{path} failed its checks: {reasons}")
        notes = [f"{time.perf_counter() - started:.1f} s", *[f"{depth_mm:g} mm restored"] * (depth_mm > 0)]
        logger.info(
            "%s (%s): %s%s", path, ", ".join(notes), verdict, f", because {reasons}" if reasons else ""
        )
