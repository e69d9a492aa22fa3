"""Cases that have both an MR and a CT."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np

from custom_transforms.axial import AIR_HU, Axial
from custom_transforms.base import Data
from custom_transforms.ct_body import ct_body, masked_ct
from custom_transforms.cut_detection import find_cut
from custom_transforms.mr_body import mr_body
from custom_transforms.resampling import resample
from synthetic_ct.data.case import Case, each_case
from synthetic_ct.data.contours import extended_shape, has_contour, read_contour
from synthetic_ct.data.registration import Registration, misalignment
from synthetic_ct.errors import InputError, raise_together


@dataclass(kw_only=True)
class Pairs:
    """The MR, CT and body outline of each case, read and checked once by ``prepare``.

    A pair that is plainly not aligned is refused, or without ``needs_alignment`` registered rigidly.
    """

    data: Iterable[Case]
    with_contour: bool = False
    needs_alignment: bool = True
    prepared: list[Data] = field(default_factory=list, init=False)

    def prepare(self) -> list[InputError]:
        """Read every case, and return what was wrong with the bad ones."""
        self.prepared = []
        return each_case(list(self.data), lambda case: self.prepared.extend(self._keep(self.read(case))))

    def read(self, case: Case) -> Data:
        """Read one case. Its CT is air outside ``body``, and ``uncovered`` is what only one scan shows.

        ``outline`` is where to score: the case's own body if it has one, else the MR's, unless that is cut off.
        """
        mr, ct = Axial.of(case.read("mr")), Axial.of(case.read("ct"))
        body = read_body(case, ct)
        ct, seen = masked_ct(ct, body), mr_body(mr)
        uncovered = _uncovered(case, mr, ct)
        if problem := misalignment(mr, seen, ct, body, uncovered):
            if self.needs_alignment:
                raise InputError(
                    f"its MR and CT are not aligned ({problem}); run `synthetic-ct register` first"
                )
            registration, grid = Registration(mr, ct, deformable=False), (mr.affine, extended_shape(mr))
            uncovered = Axial(~registration.coverage(ct, mr.affine, mr.shape).voxels, mr.affine)
            ct, body = registration.move(ct, *grid, fill=AIR_HU), registration.move(body, *grid)

        is_cut = bool(find_cut(mr, seen).slices.any())
        outline = body if is_cut or case.find("body") else Axial(seen[None], mr.affine)
        images = {"mr": mr, "ct": ct, "body": body, "outline": outline, "uncovered": uncovered}
        if self.with_contour and has_contour(case):
            images["contour"] = read_contour(case, mr)
        return {"name": case.name, "is_cut": is_cut} | {key: image.image() for key, image in images.items()}

    def _keep(self, pair: Data) -> list[Data]:
        return [pair]


def prepare(datasets: Sequence[Pairs]) -> None:
    """Read all datasets before any work starts, so that every bad case is reported at once."""
    raise_together([error for dataset in datasets for error in dataset.prepare()], outcome="nothing was done")


def read_body(case: Case, ct: Axial) -> Axial:
    """The body on the CT's grid: the case's own, or else found in the CT."""
    if not case.find("body"):
        return Axial(ct_body(ct)[None], ct.affine)
    if structure := case.structure("body"):
        frames = [case.frame_of_reference(role) for role in ("ct", "mr")]
        if frames[0] and structure.frame_of_reference not in frames:
            raise InputError("its body RTSTRUCT is in another frame of reference than its CT and MR")
    body = case.read_mask("body", ct.affine, ct.shape)
    if not body.voxels.any():
        raise InputError("its body lies wholly outside its CT")
    return body


def _uncovered(case: Case, mr: Axial, ct: Axial) -> Axial:
    in_ct = resample(Axial(np.ones((1, *ct.shape), bool), ct.affine), mr.affine, mr.shape).voxels
    stated = case.read_mask("uncovered", mr.affine, mr.shape).voxels if case.find("uncovered") else False
    return Axial(~in_ct | stated, mr.affine)
