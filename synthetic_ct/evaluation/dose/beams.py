"""The same photon beams on any image of one patient, calculated by PyDoseRT's pencil beam."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from importlib.util import find_spec

import numpy as np
import torch

from custom_transforms.geometry.axial import AXIAL_DIRECTIONS, Axial
from custom_transforms.geometry.resampling import resample
from custom_transforms.geometry.sampling import points_of
from synthetic_ct.errors import InputError
from synthetic_ct.evaluation.dose.density import DensityTable

_GRID_MM = 2.5
_MARGIN_MM = 7.0  # from the target to the edge of each field
_BEYOND_FIELD_MM = 25.0  # along the body; further out, the dose is below gamma's cut-off
_KERNEL_VOXELS = 25
_LARGEST_FIELD_MM = 400


@dataclass(frozen=True, kw_only=True)
class Beams:
    """Coplanar 10 MV fields of equal weight, each a rectangle round the target. 0° enters from the front."""

    angles_deg: Sequence[float] = tuple(360 * beam / 7 for beam in range(7))
    density: DensityTable = field(default_factory=DensityTable)

    def __str__(self) -> str:
        angles = ", ".join(f"{angle:.0f}°" for angle in self.angles_deg)
        return f"10 MV from {angles}, with a margin of {_MARGIN_MM:g} mm, on a grid of {_GRID_MM:g} mm"

    def doses(self, images: Sequence[Axial], *, target: Axial, body: Axial) -> list[Axial]:
        """The dose on each image, in one arbitrary unit and on one grid."""
        if not find_spec("pydosert"):
            raise InputError(
                "calculating dose needs the dose extra: pip install '.[dose]' in the project's folder"
            )
        import pydosert

        def axial_mm(mask: Axial) -> np.ndarray:
            return points_of(mask.voxels[0], mask.affine).numpy() @ AXIAL_DIRECTIONS

        target_mm = axial_mm(target)
        centre_mm = (target_mm.min(axis=0) + target_mm.max(axis=0)) / 2
        target_mm -= centre_mm
        half_length_mm = target_mm[:, 0].max() + _MARGIN_MM
        if np.linalg.norm(target_mm, axis=1).max() + _MARGIN_MM > _LARGEST_FIELD_MM / 2:
            raise InputError(f"its target does not fit in a field of {_LARGEST_FIELD_MM} mm")

        # The engine turns the grid about the isocentre, so the body must fit in the circle within it.
        body_mm = axial_mm(body) - centre_mm
        near = np.abs(body_mm[:, 0]) < half_length_mm + _BEYOND_FIELD_MM
        radius_mm = np.hypot(*body_mm[near, 1:].T).max(initial=0) + 15
        half = np.ceil(np.array([half_length_mm + _BEYOND_FIELD_MM, radius_mm, radius_mm]) / _GRID_MM).astype(
            int
        )
        shape, affine = tuple((2 * half + 1).tolist()), np.eye(4)
        affine[:3] = AXIAL_DIRECTIONS @ np.column_stack([_GRID_MM * np.eye(3), centre_mm - half * _GRID_MM])

        machine = pydosert.MachineConfig(preset="varian_10MV")
        beams = []
        for angle_deg in self.angles_deg:
            across = target_mm[:, 1:] @ [np.sin(np.radians(angle_deg)), np.cos(np.radians(angle_deg))]
            half_width_mm = np.abs(across).max() + _MARGIN_MM
            beams.append(
                pydosert.Beam.create(
                    angle_deg,
                    machine.number_of_leaf_pairs,
                    field_size_mm=(2 * half_width_mm, 2 * half_length_mm),
                    iso_center=tuple((half * _GRID_MM).tolist()),
                    device="cpu",
                    requires_grad=False,
                )
            )
        plan = pydosert.BeamSequence.from_beams(beams)
        engine = pydosert.PencilDepthEngine(
            machine, _KERNEL_VOXELS, (_GRID_MM,) * 3, shape, beam_template=plan, beam_chunk_size=1
        )
        doses = []
        for image in images:
            density = resample(Axial(self.density(image.voxels), image.affine), affine, shape).voxels
            with torch.no_grad():
                doses.append(Axial(engine.compute_dose(plan, torch.from_numpy(density)).numpy(), affine))
        return doses
