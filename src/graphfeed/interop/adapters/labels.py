"""Labels and targets, as adapters hand them over."""

from typing import NamedTuple

import numpy as np

from graphfeed.arrays.columns import KINDS_WITH_NAN, Column
from graphfeed.graph.batch import Batch
from graphfeed.graph.rows import Rows
from graphfeed.graph.seeds import GRAPH, LABEL, Seeds
from graphfeed.interop.adapters.flat import times_as_integers
from graphfeed.kernels.jit import Array


class Output(NamedTuple):
    """One thing that a model predicts."""

    name: str  # a target's own name, else that of the seed table
    table: str
    column: str  # in that table, unless it has no labels


def outputs_of(batch: Batch) -> list[Output]:
    """An output for each target, and one for each seed table that has no targets."""
    outputs = []
    for table, seeds in batch.seeds.items():
        outputs += [Output(name, table, name) for name in seeds.targets]
        if not seeds.targets:
            outputs.append(Output(table, table, LABEL))
    return outputs


def goes_by_name(batch: Batch) -> bool:
    """Whether labels come in a dict: if they are of several tables, or named as targets."""
    return len(batch.seeds) > 1 or any(seeds.targets for seeds in batch.seeds.values())


def label_mask(seeds: Seeds, name: str) -> Array:
    """The seeds for which to take a column's loss. One target may be missing, and others not."""
    mask = seeds.mask
    if name not in seeds.targets:
        return mask
    column = seeds.column(name)
    known = column.valid
    if isinstance(column.values, np.ndarray) and column.values.dtype.kind in KINDS_WITH_NAN:
        is_number = column.values == column.values
        known = is_number if known is None else known & is_number
    if known is None:
        return mask
    # The mask has two axes if batches are stacked, and any further ones are within a label.
    return mask & known.any(axis=tuple(range(mask.ndim, known.ndim)))


def masked_targets(seeds: Seeds) -> dict[str, Column]:
    """Each target, and its `label_mask` as `name_mask`."""
    columns = {name: seeds.column(name) for name in seeds.targets}
    for name in seeds.targets:
        if f"{name}_mask" in columns:
            raise ValueError(f"the mask of {name!r} needs the name '{name}_mask'; rename that one")
        columns[f"{name}_mask"] = Column.of(label_mask(seeds, name))
    return columns


def table_in_step(batch: Batch, name: str) -> Rows | None:
    """The set or context that has a seed for each real row, in order; None if there is none."""
    seeds = batch.seeds[name]
    if seeds.kind == GRAPH:
        return batch.context
    if not batch.whole or seeds.kind == "link":
        return None
    # A `GraphTask` makes them so, but a user may have changed the seeds or the edges since.
    rows = batch.sets[name]
    real = int(rows.mask.sum()) if batch.padded else rows.size
    if seeds.size > rows.size or (seeds.example[real:] >= 0).any():
        return None
    if seeds.kind == "node":
        return rows if np.array_equal(seeds["node"][:real], np.arange(real)) else None
    edges = batch.edges[name]
    same_src = np.array_equal(seeds["src"][:real], edges.src[:real])
    return rows if same_src and np.array_equal(seeds["dst"][:real], edges.dst[:real]) else None


def filled_up(column: Column, size: int) -> Column:
    """A seed table's column with `size` rows. A padded batch has more graphs than seeds."""
    if len(column) == size:
        return column
    return column.padded([size, *(int(offsets[-1]) for offsets in column.levels())])


def dense_labels(seeds: Seeds, name: str) -> Array | None:
    """A column of labels for frameworks that take one array, and none that marks its gaps.

    A gap in a vector is NaN, so integer vectors with gaps become floats. A masked seed never has
    NaN, since a weight of 0 would not keep that out of the loss. None if there are no labels.
    """
    if name not in seeds:
        return None
    column = seeds.column(name)
    labels = column.values
    mask = label_mask(seeds, name)
    if not isinstance(labels, np.ndarray):
        what = f"the values of {name!r}" if seeds.targets else "the labels"
        raise TypeError(
            f"{what} are {column.describe()}, which is no dense array; "
            "give labels of one shape, or use gf.to_dict"
        )
    labels = times_as_integers(labels)
    if column.valid is not None and labels.ndim > mask.ndim:
        floats = labels.astype(np.result_type(labels.dtype, np.float32))
        labels = np.where(column.valid, floats, np.nan)
    return without_masked_nan(labels, mask)


def without_masked_nan(labels: Array, mask: Array) -> Array:
    """The labels with 0 in place of each NaN of a masked seed."""
    if labels.dtype.kind != "f" or mask.all():
        return labels
    masked = ~mask.reshape(mask.shape + (1,) * (labels.ndim - mask.ndim))
    return np.where(masked & np.isnan(labels), 0, labels)
