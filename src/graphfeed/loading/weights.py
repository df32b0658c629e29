"""Draw examples with replacement, in proportion to their weights."""

from typing import Any

import numpy as np

from graphfeed.arrays.checks import as_numpy, refuse
from graphfeed.arrays.dense import INT64, digest
from graphfeed.kernels.jit import Array
from graphfeed.kernels.random import GOLDEN, draw_below

RESOLUTION = 2**53  # the fractions from 0 up to 1 that a float64 holds evenly


class Weights:
    """Each example owns a stretch of the line from 0 to 1, and a draw is a point on that line."""

    def __init__(self, given: Any, size: int) -> None:
        weights = _validated(given, size)
        self.fingerprint = digest(weights)
        # Scaled first, so that the sum cannot overflow. The last end is exactly 1.
        self._ends = np.cumsum(weights / weights.max()) if size else weights
        self._ends /= self._ends[-1:].copy()

    @property
    def drawable(self) -> Array:
        """Whether each example can be drawn."""
        return np.diff(self._ends, prepend=0.0) > 0

    def draw(self, key: int, start: int, stop: int) -> Array:
        """The draws `start:stop` of the stream `key`, without making those before them."""
        states = np.uint64(key) + np.arange(start, stop, dtype=np.uint64) * GOLDEN
        points = draw_below(states, 0, np.full(len(states), RESOLUTION, INT64)) / RESOLUTION
        return self._ends.searchsorted(points, "right").astype(INT64, copy=False)


def _validated(given: Any, size: int) -> Array:
    weights = as_numpy(given, "weights")
    if not np.can_cast(weights.dtype, np.float64, "same_kind"):
        raise TypeError(f"weights have the dtype {weights.dtype}; give numbers")
    if weights.shape != (size,):
        raise ValueError(
            f"weights have shape {weights.shape}; give one for each of the task's {size:,} examples"
        )
    weights = weights.astype(np.float64)
    refuse(weights, ~np.isfinite(weights) | (weights < 0), "weights", "give finite ones, 0 or more")
    if size and not weights.any():
        raise ValueError("weights are all 0, so no example can be drawn; make one or more positive")
    return weights
