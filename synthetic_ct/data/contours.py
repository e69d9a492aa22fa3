"""The contour that guides the contour model: a mask, an RTSTRUCT, or the body in a planning CT."""

from custom_transforms.ct_body import ct_body, masked_ct
from custom_transforms.geometry.axial import Axial
from synthetic_ct.data.case import Case
from synthetic_ct.data.registration import Registration
from synthetic_ct.errors import InputError

ROOM_BEHIND_MM = 80.0  # by which an MR's grid is extended to hold what its scanner cut off


def has_contour(case: Case) -> bool:
    return bool(case.find("contour") or case.find("planning_ct"))


def read_contour(case: Case, mr: Axial) -> Axial:
    """The contour on the MR's grid, extended at the back."""
    if not has_contour(case):
        raise InputError(
            "it has no contour (a mask or an RTSTRUCT) and no planning_ct, and this model needs one"
        )
    shape = extended_shape(mr)
    structure = case.structure("contour") if case.find("contour") else None
    has_ct = bool(case.find("planning_ct"))
    mr_frame, ct_frame = (
        case.frame_of_reference("mr"),
        case.frame_of_reference("planning_ct") if has_ct else None,
    )
    is_on_ct = bool(
        structure
        and has_ct
        and structure.frame_of_reference != mr_frame
        and ct_frame in (None, structure.frame_of_reference)
    )
    if case.find("contour") and not is_on_ct:
        if structure and mr_frame not in (None, structure.frame_of_reference):
            raise InputError("its RTSTRUCT is in another frame of reference than its MR; add its planning_ct")
        return case.read_mask("contour", mr.affine, shape)

    ct = Axial.of(case.read("planning_ct"))
    body = structure.mask(ct.affine, ct.shape) if structure else Axial(ct_body(ct)[None], ct.affine)
    return Registration(mr, masked_ct(ct, body), deformable=False).move(body, mr.affine, shape)


def extended_shape(mr: Axial) -> tuple[int, int, int]:
    slices, rows, columns = mr.shape
    return slices, rows + int(ROOM_BEHIND_MM / mr.spacing_mm[1]), columns
