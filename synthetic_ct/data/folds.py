import random
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

from synthetic_ct.data.case import Case
from synthetic_ct.errors import InputError, naming_case


@dataclass(kw_only=True)
class Folds:
    """Split cases by patient into ``training`` and ``validation``, which is fold number ``fold``.

    Cases are of one patient when the regular expression ``patient_pattern`` matches the same text in
    their names. Without it, they are when their DICOM files say so.
    """

    cases: Iterable[Case]
    fold: int = 0
    num_folds: int = 5
    seed: int = 0
    patient_pattern: str | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.num_folds, int) or self.num_folds < 2:
            raise InputError(f"num_folds must be a whole number of at least 2, not {self.num_folds!r}")
        if not isinstance(self.fold, int) or not 0 <= self.fold < self.num_folds:
            raise InputError(f"fold must be a whole number from 0 to {self.num_folds - 1}, not {self.fold!r}")

    @property
    def training(self) -> Iterable[Case]:
        return _Side(self, held_out=False)

    @property
    def validation(self) -> Iterable[Case]:
        return _Side(self, held_out=True)

    def side(self, *, held_out: bool) -> Iterator[Case]:
        patient_of = self._patient_of
        patients = sorted(set(patient_of.values()))
        random.Random(self.seed).shuffle(patients)
        fold = set(patients[self.fold :: self.num_folds])
        if not 0 < len(fold) < len(patients):
            raise InputError(
                f"{len(patients)} patient(s) are too few for fold {self.fold} of {self.num_folds}: "
                "training and validation each need at least one"
            )
        return (case for case, patient in patient_of.items() if (patient in fold) == held_out)

    @cached_property
    def _patient_of(self) -> dict[Case, str]:
        patient_of = {}
        for case in self.cases:
            patient_of[case] = self._patient(case)
            case.forget_headers()
        return patient_of

    def _patient(self, case: Case) -> str:
        if self.patient_pattern is None:
            with suppress(InputError):  # what is wrong with a case is reported when it is read
                return case.patient() or case.name
            return case.name
        with naming_case(case.name):
            return str(case.patient(self.patient_pattern))


@dataclass
class _Side:
    """One side of the split, found only when it is used, since MONAI's checks build configs with no data."""

    folds: Folds
    held_out: bool

    def __iter__(self) -> Iterator[Case]:
        return self.folds.side(held_out=self.held_out)
