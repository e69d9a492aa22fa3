"""MONAI dictionary transforms for MR and CT, on images of any axis order (see ``axial``)."""

from custom_transforms.augmentation import RandMRContrastd, RandPosed, RandSetupErrord
from custom_transforms.axial_grid import AxialGridd
from custom_transforms.ct_body import CTBodyMaskd
from custom_transforms.ct_intensity import ScaleHUd
from custom_transforms.ct_levels import SimplifyCTd
from custom_transforms.mr_body import MRBodyMaskd
from custom_transforms.mr_intensity import PercentileMRd, ZScoreMRd
from custom_transforms.neck import FindHeadd
from custom_transforms.truncation import RandTruncatePosteriord, TruncatePosteriord

__all__ = [
    "AxialGridd",
    "CTBodyMaskd",
    "FindHeadd",
    "MRBodyMaskd",
    "PercentileMRd",
    "RandMRContrastd",
    "RandPosed",
    "RandSetupErrord",
    "RandTruncatePosteriord",
    "ScaleHUd",
    "SimplifyCTd",
    "TruncatePosteriord",
    "ZScoreMRd",
]
