import logging
import time
from collections.abc import Iterable

from ignite.engine import Engine

from custom_transforms.axial import Axial
from synthetic_ct import ranks
from synthetic_ct.data import Case, each_case
from synthetic_ct.data.contours import read_contour
from synthetic_ct.errors import InputError, raise_together
from synthetic_ct.inference.synthesis import Synthesizer
from synthetic_ct.inference.writer import ResultWriter

logger = logging.getLogger(__name__)


class CaseRunner(Engine):
    """Synthesise and write each case. A bad case fails the run, but only after the others are done."""

    def __init__(self, *, dataset: Iterable[Case], synthesizer: Synthesizer, writer: ResultWriter) -> None:
        super().__init__(lambda _, case: self.errors.extend(each_case([case], self._synthesise)))
        self.dataset = dataset
        self.synthesizer = synthesizer
        self.writer = writer
        self.errors: list[InputError] = []

    def run(self) -> None:  # type: ignore[override]
        cases, self.errors = list(self.dataset), []
        self.writer.check(len(cases))
        if cases := ranks.share(cases):
            super().run(cases)
        raise_together(self.errors, outcome=f"{len(self.errors)} of {len(cases)} case(s) failed")

    def _synthesise(self, case: Case) -> None:
        started, mr = time.perf_counter(), case.read("mr")
        contour = read_contour(case, Axial.of(mr)).image() if self.synthesizer.model.with_contour else None
        synthesis = self.synthesizer(mr, contour)
        result, restoration = self.writer(case, synthesis, self.synthesizer), synthesis.restoration
        restored = f", {restoration.restored_depth_mm:g} mm restored" if restoration.restored_slices else ""
        logger.info("%s (%.1f s%s)", result, time.perf_counter() - started, restored)
        if restoration.unrestored_slices:
            logger.warning(
                "case %s: %d slices below the head are cut off too, and were not restored",
                case.name,
                restoration.unrestored_slices,
            )
