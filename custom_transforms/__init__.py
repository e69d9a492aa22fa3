"""MONAI dictionary transforms for MR and CT, on images of any axis order (see ``geometry.axial``)."""

from custom_transforms.axial_grid import AxialGridd
from custom_transforms.ct_body import CTBodyMaskd
from custom_transforms.ct_intensity import ScaleHUd
from custom_transforms.ct_levels import SimplifyCTd
from custom_transforms.keep_complete_mr import KeepCompleteMRd
from custom_transforms.mr_body import MRBodyMaskd
from custom_transforms.neck import FindHeadd
from custom_transforms.percentile_mr import PercentileMRd
from custom_transforms.rand_band import RandBandd
from custom_transforms.rand_cut import RandCutd
from custom_transforms.rand_ghosts import RandGhostsd
from custom_transforms.rand_marrow import RandMarrowd
from custom_transforms.rand_mr_contrast import RandMRContrastd
from custom_transforms.rand_noise import RandNoised
from custom_transforms.rand_paint_mr import RandPaintMRd
from custom_transforms.rand_pose import RandPosed
from custom_transforms.rand_setup_error import RandSetupErrord
from custom_transforms.rand_shading import RandShadingd
from custom_transforms.rand_stray_object import RandStrayObjectd
from custom_transforms.rand_thick_slices import RandThickSlicesd
from custom_transforms.rand_truncate_posterior import RandTruncatePosteriord
from custom_transforms.rand_void import RandVoidd
from custom_transforms.rand_wrap import RandWrapd
from custom_transforms.truncate_posterior import TruncatePosteriord
from custom_transforms.z_score_mr import ZScoreMRd

__all__ = [
    "AxialGridd",
    "CTBodyMaskd",
    "FindHeadd",
    "KeepCompleteMRd",
    "MRBodyMaskd",
    "PercentileMRd",
    "RandBandd",
    "RandCutd",
    "RandGhostsd",
    "RandMRContrastd",
    "RandMarrowd",
    "RandNoised",
    "RandPaintMRd",
    "RandPosed",
    "RandSetupErrord",
    "RandShadingd",
    "RandStrayObjectd",
    "RandThickSlicesd",
    "RandTruncatePosteriord",
    "RandVoidd",
    "RandWrapd",
    "ScaleHUd",
    "SimplifyCTd",
    "TruncatePosteriord",
    "ZScoreMRd",
]
