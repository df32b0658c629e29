"""One unit for the times of a batch, since integers do not say what they count."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from graphfeed.arrays.checks import refuse
from graphfeed.arrays.times import finest, floor_to
from graphfeed.graph.batch import Batch
from graphfeed.graph.graph import AnyGraph, Graph
from graphfeed.graph.rows import Rows
from graphfeed.graph.seeds import Seeds
from graphfeed.kernels.jit import Array
from graphfeed.ops.stack import StackedBatch


def in_one_unit(graph: AnyGraph) -> AnyGraph:
    """The graph or batch with its sets' time columns and its seeds' `"time"` in one unit.

    That is the finest unit of the source graph's time columns; or, where the batch does not know
    it, the finest of its own. Call this before datetimes become integers.
    """
    result: Any = graph
    if isinstance(graph, StackedBatch):
        result = StackedBatch.stacking([in_one_unit(each) for each in graph.devices])
    elif (unit := _common_unit(graph)) is not None:
        convert = partial(_converted_table, unit)
        if isinstance(graph, Batch):
            seeds = {name: convert(name, rows) for name, rows in graph.seeds.items()}
            result = graph.map_sets(convert).replace(seeds=seeds)
        else:
            nodes = {name: convert(name, rows) for name, rows in graph.nodes.items()}
            edges = {name: convert(name, rows) for name, rows in graph.edges.items()}
            result = graph.replace(nodes=nodes, edges=edges)
    return result


def _common_unit(graph: Graph) -> np.dtype[Any] | None:
    """The unit to convert to, or None if there is nothing to convert."""
    seeds: Mapping[str, Seeds] = {}
    if isinstance(graph, Batch):
        if graph.time_unit is not None:
            return graph.time_unit if graph.time_unit.kind == "M" else None
        if not graph.is_ready("edges"):
            # Only a sampled batch defers its edges, and it would know the unit if it had times.
            return None
        seeds = graph.seeds
    units = set()
    for tables in (graph.nodes, graph.edges, seeds):
        for rows in tables.values():
            if (name := _datetime_column(rows)) is not None:
                units.add(rows.column(name).values.dtype)
    return finest(*units) if len(units) > 1 else None


def _datetime_column(rows: Rows) -> str | None:
    """The name of the table's time column, if that holds datetimes."""
    name = "time" if isinstance(rows, Seeds) else rows.time
    if name is None or name not in rows:
        return None
    times = rows.column(name).values
    return name if isinstance(times, np.ndarray) and times.dtype.kind == "M" else None


def _converted_table(unit: np.dtype[Any], table: str, rows: Any) -> Any:
    name = _datetime_column(rows)
    if name is None or rows.column(name).values.dtype == unit:
        return rows
    owner = "the seeds' " if isinstance(rows, Seeds) else f"{table}."
    column = rows.column(name)
    times = _converted(column.values, unit, owner + name)
    return rows.replace(columns={**rows.columns, name: column.replace(values=times)})


def _converted(times: Array, unit: np.dtype[Any], what: str) -> Array:
    ticks, exact = floor_to(times, unit)
    unset = np.isnat(times)  # padding may be filled so
    mend = (
        f"times leave as integers that count {unit}, the finest unit of the graph's time columns, "
        "and this one has no such integer; round it to that unit, or store the graph's times in a "
        "unit that holds it"
    )
    refuse(times, ~exact & ~unset, what, mend)
    return np.where(unset, np.datetime64("NaT"), ticks.view(unit))
