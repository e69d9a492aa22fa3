import logging
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from ignite.engine import Engine

from custom_transforms import FindHeadd, RandSetupErrord, SimplifyCTd, TruncatePosteriord
from custom_transforms.axial import Axial
from custom_transforms.base import Data
from custom_transforms.resampling import resample
from synthetic_ct.data import Pairs
from synthetic_ct.errors import naming_case
from synthetic_ct.evaluation.comparison import Comparison
from synthetic_ct.inference import Synthesizer

logger = logging.getLogger(__name__)


class Evaluator(Engine):
    """Cut each MR, send it down the real inference path, and score the result against the CT.

    Each iteration's output is a ``Comparison``. Afterwards ``rows`` has each case's scores, and
    ``state.metrics`` their means over the cases in which they are defined.
    """

    def __init__(
        self,
        *,
        dataset: Pairs,
        synthesizer: Synthesizer,
        truncation: TruncatePosteriord | None = None,
        find_head: FindHeadd | None = None,
        setup_error: RandSetupErrord | None = None,
        val_handlers: Sequence[Any] = (),
    ) -> None:
        super().__init__(self._iteration)
        self.dataset = dataset
        self.synthesizer = synthesizer
        self.truncation = truncation
        self.find_head = find_head or FindHeadd()
        self.setup_error = setup_error or RandSetupErrord()
        self.rows: list[dict[str, Any]] = []
        for handler in val_handlers:
            handler.attach(self)

    def run(self) -> None:  # type: ignore[override]
        self.rows = []
        self.setup_error.set_random_state(seed=0)  # every model meets the same errors
        self.state.max_epochs = None
        super().run(self.dataset.prepared, max_epochs=1)

    def _iteration(self, _: Engine, pair: Data) -> Comparison:
        with naming_case(pair["name"]):
            data = self._as_scanned(pair)
            sct = self.synthesizer(data["mr"], data.get("contour")).sct
        comparison = Comparison.of(
            mr=Axial.of(data["mr"]),
            sct=Axial.of(sct),
            ct=Axial.of(pair["ct"]),
            outline=Axial.of(pair["outline"]),
            region=Axial.of(data["truncated_region"]) if self.truncation else None,
        )
        if isinstance(ct_scale := self.synthesizer.model.ct_scale, SimplifyCTd):
            comparison = replace(comparison, levels=ct_scale)
        scores = comparison.scores()
        depth = {"truncation_mm": self.truncation.depth_mm} if self.truncation else {}
        self.rows.append({"case": pair["name"], **depth, **scores})
        self.state.metrics = {name: mean_and_sd([row[name] for row in self.rows])[0] for name in scores}
        return comparison

    def _as_scanned(self, pair: Data) -> Data:
        data = self.setup_error(pair) if self.synthesizer.model.with_contour else dict(pair)
        if self.truncation:
            mr = Axial.of(pair["mr"])
            data["body"] = resample(Axial.of(pair["outline"]), mr.affine, mr.shape).image()
            data = self.truncation(self.find_head(data))
        return data


def mean_and_sd(values: Sequence[float]) -> tuple[float, float]:
    defined = np.array([value for value in values if not np.isnan(value)])
    return (
        float(defined.mean()) if len(defined) else np.nan,
        float(defined.std(ddof=1)) if len(defined) > 1 else np.nan,
    )
