"""Cases on disk, their split into folds, and the slices that training draws from them."""

from synthetic_ct.data.batches import SliceBatches
from synthetic_ct.data.cache import Cache
from synthetic_ct.data.case import Case, each_case
from synthetic_ct.data.cases import Cases
from synthetic_ct.data.folds import Folds
from synthetic_ct.data.pairs import Pairs
from synthetic_ct.data.patches import Patches
from synthetic_ct.data.prepared import PreparedPairs, prepare
from synthetic_ct.data.roles import input_names
from synthetic_ct.data.slices import SliceDataset

__all__ = [
    "Cache",
    "Case",
    "Cases",
    "Folds",
    "Pairs",
    "Patches",
    "PreparedPairs",
    "SliceBatches",
    "SliceDataset",
    "each_case",
    "input_names",
    "prepare",
]
