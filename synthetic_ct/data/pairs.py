"""Cases that have both an MR and a CT."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np

from custom_transforms import CTBodyMaskd
from custom_transforms.axial import AIR_HU, Axial
from custom_transforms.base import Data
from custom_transforms.ct_body import ct_body
from custom_transforms.cut_detection import find_cut
from custom_transforms.mr_body import mr_body
from custom_transforms.resampling import resample
from synthetic_ct.data.cases import Case
from synthetic_ct.errors import InputError, naming_case, raise_together

logger = logging.getLogger(__name__)


@dataclass(kw_only=True)
class Pairs:
    """The MR, CT and body outline of each case, read and checked once by ``prepare``."""

    data: Iterable[Case]
    with_contour: bool = False
    prepared: list[Data] = field(default_factory=list, init=False)

    def prepare(self) -> list[InputError]:
        """Read every case, and return what was wrong with the bad ones."""
        errors, self.prepared = [], []
        for case in list(self.data):
            try:
                with naming_case(case.name):
                    self.prepared += self._keep(read_pair(case, with_contour=self.with_contour))
            except InputError as error:
                logger.error("%s", error)
                errors.append(error)
        return errors

    def _keep(self, pair: Data) -> list[Data]:
        return [pair]


def prepare(datasets: Sequence[Pairs]) -> None:
    """Read all datasets before any work starts, so that every bad case is reported at once."""
    raise_together([error for dataset in datasets for error in dataset.prepare()], outcome="nothing was done")


def read_pair(case: Case, *, with_contour: bool) -> Data:
    """Read a case. ``body`` lies on the CT's grid, and the CT is air outside it.

    ``outline``, on the MR's grid, is where to score: the case's own body if it has one, else the MR's,
    unless that is cut off.
    """
    mr, ct = Axial.of(case.read("mr")), Axial.of(case.read("ct"))
    given = Axial.of(case.read("body")) if case.find("body") else None
    body = resample(given, ct.affine, ct.shape) if given else Axial(ct_body(ct)[None], ct.affine)
    seen = mr_body(mr)
    body_on_mr = resample(body, mr.affine, mr.shape)
    _check_aligned(case, seen, body_on_mr.voxels[0], resample(ct, mr.affine, mr.shape, fill=AIR_HU))
    is_cut = bool(find_cut(mr, seen).slices.any())
    outline = given or (body if is_cut else Axial(seen[None], mr.affine))
    pair = {"name": case.name, "is_cut": is_cut, "mr": mr.image(), "ct": ct.image(), "body": body.image()}
    pair["outline"] = outline.image()
    if with_contour and case.find("contour"):
        pair["contour"] = case.read("contour")
    return CTBodyMaskd()(pair)


def _check_aligned(case: Case, in_mr: np.ndarray, in_ct: np.ndarray, ct: Axial) -> None:
    both = (ct.voxels[0].max(axis=(1, 2)) > AIR_HU) & in_mr.any(axis=(1, 2))
    dice = 2 * np.count_nonzero(in_mr[both] & in_ct[both]) / max(1, in_mr[both].sum() + in_ct[both].sum())
    if dice < 0.75:
        raise InputError(
            f"the bodies in {case.find('mr')} and {case.find('body') or case.find('ct')} overlap with a Dice "
            f"of only {dice:.2f}; register the CT to the MR first"
        )
