from collections.abc import Sequence
from typing import Any

from ignite.engine import Engine

from custom_transforms.base import Data
from synthetic_ct.data import Pairs
from synthetic_ct.errors import naming_case
from synthetic_ct.evaluation.comparison import Comparison
from synthetic_ct.evaluation.scorer import Scorer
from synthetic_ct.evaluation.statistics import spread


class Validator(Engine):
    """Score the network's present weights on held-out patients.

    Each iteration's output is a ``Comparison``, and ``state.metrics`` ends as the mean of each score.
    """

    def __init__(self, *, dataset: Pairs, scorer: Scorer, val_handlers: Sequence[Any] = ()) -> None:
        super().__init__(self._iteration)
        self.dataset = dataset
        self.scorer = scorer
        self._rows: list[dict[str, float]] = []
        for handler in val_handlers:
            handler.attach(self)

    def run(self) -> None:  # type: ignore[override]
        self.scorer.synthesizer.refresh()
        self._rows = []
        self.state.max_epochs = None
        super().run(self.dataset.prepared, max_epochs=1)

    def _iteration(self, _: Engine, pair: Data) -> Comparison:
        with naming_case(pair["name"]):
            comparisons = list(self.scorer(pair))
        self._rows += [comparison.main_scores() for comparison in comparisons]
        names = dict.fromkeys(name for row in self._rows for name in row)
        self.state.metrics = {
            name: spread([row[name] for row in self._rows if name in row]).mean for name in names
        }
        return comparisons[-1]
