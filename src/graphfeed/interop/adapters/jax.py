"""A batch as JAX arrays."""

from typing import TYPE_CHECKING

import numpy as np

from graphfeed.arrays.checks import refuse
from graphfeed.arrays.extras import require
from graphfeed.graph.graph import Graph
from graphfeed.interop.adapters.dicts import to_dict
from graphfeed.kernels.jit import Array

if TYPE_CHECKING:
    import jax  # type: ignore[import, unused-ignore]


def to_jax(batch: Graph) -> "dict[str, jax.Array]":
    """The arrays of `gf.to_dict` as JAX arrays, on JAX's default device.

    Unless `jax_enable_x64` is set, an integer that does not fit 32 bits is an error.
    """
    arrays = {name: fit_for_jax(array, name) for name, array in to_dict(batch).items()}
    return dict(require("jax", "jraph").device_put(arrays))


def fit_for_jax(array: Array, what: str) -> Array:
    """The array with integers as wide as JAX will hold them. It would wrap larger ones."""
    if array.dtype.kind not in "iu" or array.itemsize < 8:
        return array
    if require("jax", "jraph").config.jax_enable_x64:
        return array
    narrow = array.astype(np.dtype(f"{array.dtype.kind}4"))
    mend = "JAX would wrap it to 32 bits; leave the column out, shift it, or set jax_enable_x64"
    refuse(array, narrow != array, what, mend)
    return narrow
