"""Rows that occur more than once, which leave-one-out must not mistake for easy ones."""

from typing import NamedTuple

import numpy as np

from ntk_utils._checks import Array


class Repeats(NamedTuple):
    """How many equal rows each row stands for, and how many of those are surely separate.

    Copies are separate observations if their x also occurs with another y. If not, they may be
    one observation entered twice or given a weight.
    """

    copies: Array
    observations: Array

    def among(self, rows: Array) -> "Repeats":
        return Repeats(self.copies[rows], self.observations[rows])


def equal_rows(x: Array) -> tuple[Array, Array]:
    """The first row of each group of equal rows, and each row's group."""
    rows = np.ascontiguousarray(x.reshape(len(x), -1) + 0)  # adding 0 turns −0 into 0
    keys = rows.view(np.dtype((np.void, rows[0].nbytes))).ravel()
    return np.unique(keys, return_index=True, return_inverse=True)[1:]


def merge_repeats(x: Array, y: Array, weights: Array, copies: Array) -> tuple[Array, Repeats]:
    """Give the first of equal rows the weight of all; and the repeats of those left with any."""
    kept = np.flatnonzero(weights)
    inputs = equal_rows(x[kept])[1]
    first, group = equal_rows(np.column_stack([inputs, y[kept]]))
    merged, counted, observed = np.zeros((3, len(x)))
    merged[kept[first]] = np.bincount(group, weights[kept])
    counted[kept[first]] = np.bincount(group, copies[kept])
    noisy = np.bincount(inputs[first])[inputs[first]] > 1
    observed[kept[first]] = np.where(noisy, counted[kept[first]], 1)
    return merged, Repeats(counted, observed).among(merged > 0)
