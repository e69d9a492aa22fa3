"""Run a list of checks on one result, and come to a verdict."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, fields, is_dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from custom_transforms.base import Data, require_number, steps_of
from custom_transforms.geometry.axial import Axial
from synthetic_ct.data.profile import mr_profile
from synthetic_ct.errors import InputError

Verdict = Literal["pass", "review", "fail"]


class Finding(NamedTuple):
    verdict: Verdict
    reason: str


class Figure(NamedTuple):
    """A measurement for ``qa.json``."""

    name: str
    value: Any


Notes = Iterable[Finding | Figure]
#: Takes a case with its ``sct``, the ``profile`` of its MR, and that of the model's training ``cohort``.
Check = Callable[[Data], Notes]


@dataclass(kw_only=True)
class Thresholds:
    """A check whose fields are its thresholds. Text or NaN in their place would never be crossed."""

    def __post_init__(self) -> None:
        for field in fields(self):
            require_number(f"{type(self).__name__}'s {field.name}", getattr(self, field.name), low=0)


@dataclass(frozen=True)
class Outcome:
    verdict: Verdict
    reasons: list[str]
    figures: dict[str, Any]


def judge(case: Data, checks: Sequence[Check]) -> Outcome:
    case, checks = case | {"profile": mr_profile(Axial.of(case["mr"]))}, steps_of(checks)
    notes = [note for check in checks for note in check(case)]
    findings = [Finding(*note) for note in notes if not isinstance(note, Figure)]
    if odd := [verdict for verdict, _ in findings if verdict not in ("review", "fail")]:
        raise InputError(f"a check's finding must be review or fail, not {odd[0]!r}")
    if not checks:
        findings.append(Finding("review", "no check was made"))
    findings.sort(key=lambda finding: finding.verdict != "fail")
    figures = {note.name: _plain(note.value) for note in notes if isinstance(note, Figure)}
    figures["checks"] = [repr(check) if is_dataclass(check) else _name(check) for check in checks]
    return Outcome(findings[0].verdict if findings else "pass", [reason for _, reason in findings], figures)


def _name(check: Check) -> str:
    return getattr(check, "__name__", type(check).__name__)


def _plain(value: Any) -> Any:
    value = np.asarray(value).tolist()
    return round(value, 3) if isinstance(value, float) else value
