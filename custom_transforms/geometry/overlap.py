import math

import numpy as np


def dice(first: np.ndarray, second: np.ndarray, *, if_empty: float = math.nan) -> float:
    total = np.count_nonzero(first) + np.count_nonzero(second)
    return float(2 * np.count_nonzero(first & second) / total) if total else if_empty
