"""Check the `Sample`s that a user's sampler returns, and join those of a batch's examples."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from graphfeed.arrays.checks import as_rows, listed, named, only
from graphfeed.arrays.columns import Column, as_columns
from graphfeed.arrays.dense import INT32, NO_ROWS, id_dtype
from graphfeed.arrays.spool import Space, concat_columns
from graphfeed.graph.graph import Graph
from graphfeed.graph.rows import Rows
from graphfeed.kernels.jit import Array
from graphfeed.sampling.sampler import Sample


class CheckedSample(NamedTuple):
    """A `Sample` whose sets and ids are known to be the graph's."""

    ids: dict[str, Array]  # by node set and edge set
    lists_edges: bool
    columns: dict[str, dict[str, Column]]


class Listing(NamedTuple):
    """The rows of one set that a batch's samples list, end to end."""

    ids: Array
    groups: Array  # the sample that lists each, if the batch is disjoint
    columns: dict[str, Column]


def checked_sample(sample: Any, graph: Graph, sampler_name: str) -> CheckedSample:
    """Refuse a result of `sample` that does not fit the graph."""
    if not isinstance(sample, Sample):
        raise TypeError(
            f"{sampler_name}.sample gave a {type(sample).__name__}; "
            "it must give a gf.Sample, such as gf.Sample({node_set: ids})"
        )
    ids = _ids_by_set(sample.nodes, graph.nodes, "node")
    if sample.edges is not None:
        ids |= _ids_by_set(sample.edges, graph.edges, "edge")
    columns = {} if sample.columns is None else _columns_by_set(sample.columns, ids, graph)
    return CheckedSample(ids, sample.edges is not None, columns)


def _ids_by_set(given: Any, sets: Mapping[str, Rows], kind: str) -> dict[str, Array]:
    if not isinstance(given, Mapping):
        only(sets, f"{kind} set", f"give a Sample's {kind}s as {{set: ids}}")
        given = dict.fromkeys(sets, given)
    ids = {}
    for name, own in given.items():
        size = named(sets, name, f"{kind} set").size
        ids[name] = as_rows(own, size, f"the Sample's {kind}s[{name!r}]", repr(name)).copy()
    return ids


def _columns_by_set(
    given: Any, ids: Mapping[str, Array], graph: Graph
) -> dict[str, dict[str, Column]]:
    if not isinstance(given, Mapping):
        raise TypeError(f"the Sample's columns are {given!r}; give {{set: {{name: values}}}}")
    columns = {}
    for name, own in given.items():
        if name not in ids:
            named(graph.sets, name, "set")
            raise ValueError(
                f"the Sample has columns for {name!r}, but lists none of its ids; "
                "list them, and give an entry for each"
            )
        checked = as_columns(own, len(ids[name]), f"the Sample's list of {name!r}")
        columns[name] = {key: column.opened() for key, column in checked.items()}
    return columns


def listing(samples: list[CheckedSample], name: str, size: int, disjoint: bool) -> Listing:
    """What the samples list of a set of this size."""
    parts = [sample.ids.get(name, NO_ROWS) for sample in samples]
    ids = np.concatenate([NO_ROWS, *parts], dtype=id_dtype(size))
    groups = NO_ROWS
    if disjoint:
        groups = np.arange(len(parts), dtype=INT32).repeat([len(part) for part in parts])
    columns = [sample.columns.get(name, {}) for sample in samples]
    if not any(columns):
        return Listing(ids, groups, {})
    # An example that lists no row need not give columns, and NumPy would call an empty list floats.
    with_rows = [own for own, part in zip(columns, parts, strict=True) if len(part)]
    return Listing(ids, groups, _joined_columns(with_rows or [max(columns, key=len)], name))


def _joined_columns(parts: list[dict[str, Column]], name: str) -> dict[str, Column]:
    kinds = {key: column.layout() for key, column in parts[0].items()}
    for part in parts:
        if {key: column.layout() for key, column in part.items()} != kinds:
            raise ValueError(
                f"one example's Sample has the columns {_described(parts[0])} for {name!r}, and "
                f"another's {_described(part)}; give each the same names and dtypes"
            )
    return {key: concat_columns([part[key] for part in parts], Space()) for key in kinds}


def _described(columns: Mapping[str, Column]) -> str:
    return listed([f"{name}: {column.describe()}" for name, column in columns.items()])
