"""One case's beams on its CT, on its synthetic CT and on water."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from custom_transforms.ct_body import TISSUE_ABOVE_HU, ct_body, masked_ct, outline_of
from custom_transforms.geometry.axial import Axial
from custom_transforms.geometry.resampling import resample
from custom_transforms.geometry.sampling import points_of
from synthetic_ct.data import Case
from synthetic_ct.data.pairs import read_body
from synthetic_ct.data.predictions import Prediction
from synthetic_ct.errors import InputError
from synthetic_ct.evaluation.dose.beams import ANGLES_DEG, MARGIN_MM, beams_round
from synthetic_ct.evaluation.dose.comparison import DoseComparison
from synthetic_ct.evaluation.dose.density import DensityTable
from synthetic_ct.evaluation.dose.depth import compare_depths, mean_depth_mm
from synthetic_ct.evaluation.dose.pencil_beam import calculate
from synthetic_ct.evaluation.dose.structures import Structures, sphere_in_body
from synthetic_ct.inference.water import WATER_HU, as_water
from synthetic_ct.io.checks import LPS_TO_RAS
from synthetic_ct.io.dicom.plan import Plan

_HIGH_DOSE = 0.8  # of the maximum
_GRAZING_MM = 0.05  # of a beam's mean path through the outermost voxels of a scan


@dataclass(frozen=True, kw_only=True)
class DoseSettings:
    target: str | None = None  # a structure's name
    prescription_gy: float | None = None
    isocentre_mm: Sequence[float] | None = None  # LPS, of a spherical target
    target_radius_mm: float = 20.0
    angles_deg: Sequence[float] | None = None
    density: DensityTable = field(default_factory=DensityTable)
    with_dose: bool = True  # or depths alone

    @property
    def generic_beams(self) -> str:
        angles = ", ".join(f"{angle:.0f}°" for angle in self.angles_deg or ANGLES_DEG)
        return f"10 MV from {angles}, with a margin of {MARGIN_MM:g} mm"


class Calculation:
    """The beams are the ``plan``'s, or else generic. With no CT, the reference is the sCT as water."""

    def __init__(self, case: Case, prediction: Prediction, plan: Plan | None, settings: DoseSettings) -> None:
        self.case, self.prediction, self.plan, self.settings = case, prediction, plan, settings
        self.has_ct, sct = bool(case.find("ct")), prediction.sct
        if self.has_ct:
            raw_ct = Axial.of(case.read("ct"))
            self.body = read_body(case, raw_ct)
            self.anatomy = masked_ct(raw_ct, self.body)
        else:
            self.body, self.anatomy = Axial((outline_of(sct.voxels[0]) | ct_body(sct))[None], sct.affine), sct
        if 1 in self.body.shape:
            raise InputError("it is a single slice, and a beam needs a volume")
        self.structures = Structures.of(case, settings.target, self._frames_of_structures())
        self._target = self._place_target()
        self.beams = plan.beams if plan else beams_round(self._target, settings.angles_deg or ANGLES_DEG)

    @property
    def is_plan_placed(self) -> bool:
        """Whether an image shows that the plan is in its frame of reference."""
        return bool(self.plan and self.plan.frame_of_reference in self._frames.values())

    def depths(self) -> list[dict[str, Any]]:
        """A row for each beam."""
        names = ["CT", "sCT", "water"] if self.has_ct else ["water", "sCT"]
        rows = []
        for beam in self.beams:
            row, *in_water = compare_depths(beam, self._target, [self._densities[name] for name in names])
            for each in in_water:
                row |= {f"water_{key}": mm for key, mm in each.items() if "depth" not in key}
            rows.append({"case": self.case.name, "beam": beam.name, "reference": names[0]} | row)
        return rows

    def beams_through_an_edge(self) -> list[str]:
        """The names of those that reach the target through a face at which the scan ends in the body."""
        faces = self.body.voxels.copy()
        faces[:, 1:-1, 1:-1, 1:-1] = False
        if not faces.any():
            return []
        # The generic table, in which air weighs nothing.
        density = DensityTable().of_tissue(Axial(as_water(faces), self.body.affine))
        return [beam.name for beam in self.beams if mean_depth_mm(beam, self._target, density) > _GRAZING_MM]

    def doses(self) -> list[DoseComparison]:
        hu = self.prediction.sct.voxels
        if not self.has_ct and (hu[hu > TISSUE_ABOVE_HU] == WATER_HU).all():
            raise InputError("it has no CT and its sCT is all water, so water would be compared with itself")
        doses = dict(zip(self._densities, calculate(self.beams, list(self._densities.values())), strict=True))
        reference, in_water = doses.pop("CT" if self.has_ct else "water"), doses.pop("water", None)
        body, targets = partial(resample, self.body), self.structures.targets
        regions = dict(self.structures.regions)
        if not targets:  # a plan's isocentre may well lie outside its fields
            dose = reference.voxels * body(reference.affine, reference.shape).voxels
            targets = [f"Above {_HIGH_DOSE:.0%} of the maximum"]
            regions[targets[0]] = partial(resample, Axial(dose > _HIGH_DOSE * dose.max(), reference.affine))
        if "body" not in map(str.casefold, regions):
            regions["Body"] = body
        return [
            DoseComparison(
                case=self.case.name,
                image=image,
                reference=reference,
                evaluated=dose,
                structures=regions,
                targets=targets,
                body=body,
                left_out=self.structures.left_out,
                has_ct=self.has_ct,
                in_water=in_water,
                anatomy=self.anatomy,
            )
            for image, dose in doses.items()
        ]

    @cached_property
    def _densities(self) -> dict[str, Axial]:
        water = Axial(np.full(self.body.voxels.shape, WATER_HU, np.int16), self.body.affine)
        # The CT has lost the fade outside its skin, so the sCT must too, or its points would lie deeper.
        sct = self.prediction.sct
        sct = masked_ct(sct, Axial(outline_of(sct.voxels[0])[None], sct.affine))
        images = {"sCT": sct, "water": masked_ct(water, self.body)}
        if self.has_ct:
            images["CT"] = ct = self.anatomy
            if levels := self.prediction.levels:
                hu = levels.simplified_hu(torch.from_numpy(ct.voxels)).numpy()
                images["simplified CT"] = Axial(hu, ct.affine)
        return {name: self.settings.density.of_tissue(image) for name, image in images.items()}

    @cached_property
    def _frames(self) -> dict[str, str]:
        """The frame of reference of each image that is DICOM."""
        frames = {role: self.case.frame_of_reference(role) for role in ("ct", "mr") if self.case.find(role)}
        frames["sct"] = self.prediction.frame_of_reference
        return {role: frame for role, frame in frames.items() if frame}

    def _frames_of_structures(self) -> list[str]:
        """Those that a structure may be in, or none if it may be in any."""
        frames = list(self._frames.values())
        if self.plan and self.plan.frame_of_reference:
            if frames and not self.is_plan_placed:
                raise InputError("its RTPLAN is in another frame of reference than its images")
            return frames or [self.plan.frame_of_reference]
        return [] if self.has_ct and "ct" not in self._frames else frames

    def _place_target(self) -> Tensor:
        """The points of the target, or with none, those of a sphere."""
        settings, structures, grid = self.settings, self.structures, (self.body.affine, self.body.shape)
        if settings.isocentre_mm and settings.target:
            raise InputError("give --isocentre or --target, not both")
        if structures.targets and not settings.isocentre_mm:
            regions = [structures.regions[name] for name in structures.targets]
        else:
            regions = [
                partial(sphere_in_body, at, settings.target_radius_mm, self.body) for at in self._centres_mm()
            ]
            if not self.plan:
                structures.targets = [f"Sphere of {settings.target_radius_mm:g} mm radius"]
                structures.regions[structures.targets[0]] = regions[0]
        target = np.any([region(*grid).voxels[0] for region in regions], axis=0)
        if (target & self._in_both).sum() <= 0.95 * (target & self.body.voxels[0]).sum():
            if self.plan and not structures.targets:
                raise InputError("its plan's isocentre is not within its body and sCT; give it a --target")
            raise InputError(
                "its target is not within its body and sCT; place one with --isocentre or --target"
            )
        return points_of(target, self.body.affine)

    def _centres_mm(self) -> np.ndarray:
        if self.plan:
            return np.unique([beam.isocentre_mm for beam in self.plan.beams], axis=0)
        if self.settings.isocentre_mm:
            return np.array([LPS_TO_RAS[:3, :3] @ self.settings.isocentre_mm])
        return points_of(self._in_both, self.body.affine).double().mean(dim=0, keepdim=True).numpy()

    @cached_property
    def _in_both(self) -> np.ndarray:
        sct = self.prediction.sct
        whole_sct = Axial(np.ones_like(sct.voxels, bool), sct.affine)
        return (self.body.voxels & resample(whole_sct, self.body.affine, self.body.shape).voxels)[0]
