from collections.abc import Sequence
from dataclasses import dataclass, field

from custom_transforms.base import Data
from synthetic_ct import ranks
from synthetic_ct.data.cache import Cache, StoredCase
from synthetic_ct.data.case import Case, each_case
from synthetic_ct.data.pairs import Pairs
from synthetic_ct.errors import InputError, raise_together


@dataclass(kw_only=True)
class PreparedPairs(Pairs):
    """Pairs that ``prepare`` reads and checks once, and keeps in a ``cache``."""

    cache: Cache
    prepared: list[StoredCase] = field(default_factory=list, init=False)

    def prepare(self) -> list[InputError]:
        """Prepare every case, and return what was wrong with the bad ones."""
        cases, stored = list(self.data), {}

        def get(case: Case) -> None:
            keys = (*self._settings(), self.patient_pattern and case.name)
            stored[case] = self.cache.get(case, repr(keys), lambda: self._prepared(case))

        # Each rank starts at another place, so that those with one disk share the work.
        start = len(cases) * ranks.rank() // ranks.count()
        errors = each_case(cases[start:] + cases[:start], get)
        self.prepared = [stored[case] for case in cases if case in stored]
        return errors

    def _settings(self) -> tuple:
        return (
            type(self).__name__,
            self.with_contour,
            self.needs_alignment,
            self.with_mask,
            self.patient_pattern,
            self.skin_mm,
        )

    def _prepared(self, case: Case) -> Data:
        return self.read(case)


def prepare(datasets: Sequence[PreparedPairs]) -> None:
    """Prepare all datasets before any work starts, so that every bad case is reported at once."""
    raise_together([error for dataset in datasets for error in dataset.prepare()], outcome="nothing was done")
