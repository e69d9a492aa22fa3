"""Cases on disk, their split into folds, and the slices that training draws from them."""

from synthetic_ct.data.case import Case, each_case
from synthetic_ct.data.cases import Cases
from synthetic_ct.data.folds import Folds
from synthetic_ct.data.pairs import Pairs, prepare
from synthetic_ct.data.patches import Patches
from synthetic_ct.data.slices import SliceBatches, SliceDataset

__all__ = [
    "Case",
    "Cases",
    "Folds",
    "Pairs",
    "Patches",
    "SliceBatches",
    "SliceDataset",
    "each_case",
    "prepare",
]
