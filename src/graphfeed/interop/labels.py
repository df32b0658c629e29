"""Labels for frameworks that take one array of them, and no array that marks their gaps."""

import numpy as np

from graphfeed.arrays.dense import INT64
from graphfeed.graph.seeds import Seeds
from graphfeed.kernels.jit import Array


def dense_labels(seeds: Seeds) -> Array | None:
    """The seeds' labels, or None if they have none.

    A gap in a vector is NaN, so integer vectors with gaps become floats. A masked seed never has
    NaN, since a weight of 0 would not keep that out of the loss.
    """
    if "label" not in seeds:
        return None
    column = seeds.column("label")
    labels, mask = column.values, seeds.mask
    if not isinstance(labels, np.ndarray):
        raise TypeError(
            f"the labels are {column.describe()}, which is no dense array; "
            "give labels of one shape, or use gf.to_dict"
        )
    if labels.dtype.kind in "mM":
        labels = labels.view(INT64)
    if column.valid is not None and labels.ndim > mask.ndim:
        floats = labels.astype(np.result_type(labels.dtype, np.float32))
        labels = np.where(column.valid, floats, np.nan)
    if labels.dtype.kind == "f" and not mask.all():
        masked = ~mask.reshape(mask.shape + (1,) * (labels.ndim - mask.ndim))
        labels = np.where(masked & np.isnan(labels), 0, labels)
    return labels
