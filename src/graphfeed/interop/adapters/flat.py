"""Tables as plain arrays by name, for the adapters whose results are dicts of arrays."""

from collections.abc import Mapping

import numpy as np

from graphfeed.arrays.columns import Column
from graphfeed.arrays.dense import INT64
from graphfeed.arrays.ragged import Ragged, Sparse
from graphfeed.graph.batch import Batch
from graphfeed.graph.graph import Graph
from graphfeed.graph.rows import Rows
from graphfeed.kernels.jit import Array

Arrays = dict[str, Array]


def times_as_integers(values: Array) -> Array:
    """Dates and durations as int64, since frameworks have no such dtypes. Other values stay."""
    return values.view(INT64) if values.dtype.kind in "mM" else values


def column_arrays(name: str, column: Column) -> Arrays:
    """A column as plain arrays, whose keys start with its name."""
    arrays = {}
    values = column.values
    key = name
    while isinstance(values, Ragged):
        arrays[f"{key}.offsets"] = values.offsets
        values = values.values
        key = f"{key}.values"
    if isinstance(values, Sparse):
        for part in ("data", "indices", "indptr"):
            arrays[f"{name}.{part}"] = getattr(values, part)
    elif isinstance(values, np.ndarray):
        arrays[key] = times_as_integers(values)
    else:  # a tensor
        arrays[key] = values
    if column.valid is not None:
        arrays[f"{name}.valid"] = column.valid
    return arrays


def flat_columns(rows: Rows, *fields: str) -> Arrays:
    """A table's columns, and some of its fields, as plain arrays by name."""
    arrays: Arrays = {}
    for name, column in rows.columns.items():
        arrays |= column_arrays(name, column)
    for field in fields:
        add_field(arrays, field, getattr(rows, field))
    return arrays


def add_field(arrays: Arrays, name: str, values: Array) -> None:
    """Add an array of our own. If a user's column has that name, ours gets a `#` before it."""
    arrays[f"#{name}" if name in arrays else name] = values


def with_dotted_keys(tables: Mapping[str, Arrays]) -> Arrays:
    """The arrays of all tables, under keys such as `"node.x"`."""
    return {
        f"{table}.{name}": array
        for table, arrays in tables.items()
        for name, array in arrays.items()
    }


def context_table(graph: Graph) -> dict[str, Arrays]:
    """The context's arrays, under what their keys start with in `to_dict`."""
    is_taken = "context" in graph.nodes or "context" in graph.edges
    return {"#context" if is_taken else "context": flat_columns(graph.context, "ids", "mask")}


def seed_prefix(batch: Batch, name: str) -> str:
    """What the keys of a seed table start with in `to_dict`."""
    single = len(batch.seeds) == 1 and "seed" not in batch.sets
    return "seed" if single else f"seeds.{name}"
