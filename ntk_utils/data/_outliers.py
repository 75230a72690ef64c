"""Cells far from the rest of their column, and columns with a long upper tail."""

import numpy as np
from numpy.typing import ArrayLike

_JUMP = 3
# More cells than this are a group, such as the business class among fares, and not slips.
MOST_WILD = 3
_LARGEST_SHARE = 0.05


def tame_range(values: ArrayLike, most: int = MOST_WILD) -> tuple[float, float, float, float]:
    """The limits beyond which a cell is wild, then the least and the greatest other cell.

    In order of distance from the median, the wild cells start with the first of the last ``most``,
    and of the last twentieth, that is over three times as far as the one before it.
    """
    values = np.asarray(values, float)
    values = values[~np.isnan(values)]
    if not len(values):
        return -np.inf, np.inf, -np.inf, np.inf
    middle = np.median(values)
    distances = np.sort(abs(values - middle))
    tail = distances[-1 - max(1, min(most, int(_LARGEST_SHARE * len(values)))) :]
    if tail[0] == 0:  # nearly constant: the rare cells are all that the column says
        return -np.inf, np.inf, -np.inf, np.inf
    reach = tail[np.append(tail[1:] > _JUMP * tail[:-1], True).argmax()]
    tame = values[abs(values - middle) <= reach]
    return middle - _JUMP * reach, middle + _JUMP * reach, tame.min(), tame.max()


def is_skewed(values: ArrayLike) -> bool:
    """Whether amounts reach over three times as far above their median as below it."""
    values = np.asarray(values, float)
    values = values[~np.isnan(values)]
    if len(np.unique(values)) <= 10:
        return False
    low, middle, high = np.quantile(values, [0.05, 0.5, 0.95])
    return bool(low >= 0 and high - middle > 3 * (middle - low))
