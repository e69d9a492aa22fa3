from dataclasses import dataclass

from custom_transforms.base import Data
from custom_transforms.geometry.axial import Axial
from custom_transforms.geometry.cut import Cut, find_cut
from synthetic_ct.checks.verdict import Figure, Finding, Notes, Thresholds
from synthetic_ct.data.profile import some_slices

#: Views of (channel, slice, row, column) in which each other side is at the back.
_SIDES = {
    "anterior": lambda voxels: voxels[:, :, ::-1],
    "left": lambda voxels: voxels.swapaxes(2, 3),
    "right": lambda voxels: voxels.swapaxes(2, 3)[:, :, ::-1],
}


@dataclass(kw_only=True)
class CutSides(Thresholds):
    """The body is cut off, and was not restored."""

    least_restored_share: float  # of what a round head would have behind so wide a cut

    def __call__(self, case: Data) -> Notes:
        mr, body = (some_slices(Axial.of(case[key])) for key in ("mr", "mr_outline"))
        sides = ["posterior"] if Cut(case["cut_rows"]).slices.any() else []
        for side, view in _SIDES.items():
            affine = mr.affine if side == "anterior" else mr.affine[:, [0, 2, 1, 3]]  # for its spacing
            if find_cut(Axial(view(mr.voxels), affine), view(body.voxels)[0]).slices.any():
                sides.append(side)
        yield Figure("cut_sides", sides)

        done = case["restoration"]
        is_restored = done.restored_depth_mm > 0 and done.restored_share >= self.least_restored_share
        if left_cut := ", ".join(side for side in sides if side != "posterior" or not is_restored):
            yield Finding("review", f"the body is cut off, and was not restored, on these sides: {left_cut}")
        if is_restored and (count := done.unrestored_slices):
            yield Finding("review", f"{count} slices below the head are cut off too, and were not restored")
