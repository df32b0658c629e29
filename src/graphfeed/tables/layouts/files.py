"""The small files that say how a data set is laid out."""

import os
from pathlib import Path

import numpy as np

from graphfeed.graph.checks import as_rows
from graphfeed.kernels.jit import Array

PathLike = str | os.PathLike[str]


def read_integers(path: Path) -> Array:
    """A short file with one integer a line."""
    try:
        return np.loadtxt(path, np.int64, delimiter=",", ndmin=1, encoding="utf-8-sig")
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None


def marked(ids: Array, size: int, path: Path) -> Array:
    """A mask with the rows that a split's file lists."""
    mask = np.zeros(size, bool)
    mask[as_rows(ids, size, str(path), "the set")] = True
    return mask
