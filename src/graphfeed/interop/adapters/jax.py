"""A batch as JAX arrays."""

from collections.abc import Collection
from typing import TYPE_CHECKING

import numpy as np

from graphfeed.arrays.checks import refuse
from graphfeed.arrays.extras import require
from graphfeed.arrays.times import ALWAYS, NEVER
from graphfeed.graph.batch import Batch
from graphfeed.graph.graph import Graph
from graphfeed.interop.adapters.dicts import to_dict
from graphfeed.interop.adapters.flat import seed_prefix
from graphfeed.interop.adapters.labels import label_mask, without_masked_nan
from graphfeed.kernels.jit import Array

if TYPE_CHECKING:
    import jax  # type: ignore[import, unused-ignore]


def to_jax(batch: Graph, *, leave_out: Collection[str] = ()) -> "dict[str, jax.Array]":
    """The arrays of `gf.to_dict` as JAX arrays, on JAX's default device.

    Unless `jax_enable_x64` is set, an integer that does not fit 32 bits is an error. `leave_out`
    names arrays that are not wanted, such as `"seed.time"`. A masked seed's label is 0 and never
    NaN, which would reach the gradient through any mask.
    """
    arrays = {name: array for name, array in to_dict(batch).items() if name not in leave_out}
    if isinstance(batch, Batch):
        for table, seeds in batch.seeds.items():
            for name in seeds.label_columns():
                key = f"{seed_prefix(batch, table)}.{name}"
                if key in arrays:
                    arrays[key] = without_masked_nan(arrays[key], label_mask(seeds, name))
    try:
        arrays = {name: fit_for_jax(array, name) for name, array in arrays.items()}
    except ValueError as error:
        raise ValueError(f"{error}; to_jax takes leave_out=[names] for the first") from None
    return dict(require("jax", "jraph").device_put(arrays))


def fit_for_jax(array: Array, what: str) -> Array:
    """The array with integers as wide as JAX will hold them. It would wrap larger ones, and round
    whole floats such as Unix times."""
    if array.dtype.kind not in "iuf" or array.itemsize < 8:
        return array
    if require("jax", "jraph").config.jax_enable_x64:
        return array
    mend = "leave it out, shift it, or set jax_enable_x64"
    if array.dtype.kind == "f":
        is_large = abs(array) > 2**24
        if np.count_nonzero(is_large) and (array == np.floor(array)).all():
            rounded = is_large & (array.astype(np.float32) != array)
            refuse(array, rounded, what, f"JAX would round it to 32 bits; {mend}")
        return array
    narrow = array.astype(np.dtype(f"{array.dtype.kind}4"))
    wrapped = narrow != array
    if np.count_nonzero(wrapped):  # several times quicker than `any` for a small array
        if array.dtype.kind == "i":  # times without a date stay before, or after, all others
            undated = (array == ALWAYS) | (array == NEVER)
            narrow[undated] = array[undated].clip(-(2**31) + 1, 2**31 - 1)
            wrapped &= ~undated
        refuse(array, wrapped, what, f"JAX would wrap it to 32 bits; {mend}")
    return narrow
