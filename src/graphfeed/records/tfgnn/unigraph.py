"""TF-GNN's inputs: unigraph tables, sampling specs and seed files."""

import os
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from graphfeed.arrays.checks import named
from graphfeed.arrays.columns import Column
from graphfeed.arrays.dense import some_pieces
from graphfeed.arrays.ragged import Ragged
from graphfeed.arrays.spool import Space, concat_columns
from graphfeed.graph.graph import Graph
from graphfeed.graph.nodes import NodeSet
from graphfeed.kernels.jit import Array
from graphfeed.records import protos, wire
from graphfeed.records.shards import table_source
from graphfeed.records.tfgnn.features import Feature, decoded
from graphfeed.records.tfgnn.readout import READOUT
from graphfeed.records.tfgnn.tfrecord import Records
from graphfeed.sampling.plan import SEEDS, Plan, Step
from graphfeed.tables.build import from_tables
from graphfeed.tables.specs import BadRows, EdgeTable, Field, NodeTable, Table
from graphfeed.tasks.links import LinkTask
from graphfeed.tasks.nodes import NodeTask
from graphfeed.tasks.task import Task

PathLike = str | os.PathLike[str]
STRATEGIES = {
    0: ("top", "weight"),
    1: ("random", None),
    2: ("random", "weight"),
    3: ("latest", None),
}


class SamplingSpec(Plan):
    """A TF-GNN sampling spec. `seed_set` is None if its seeds are links."""

    def __init__(self, spec: Any) -> None:
        linked = spec.HasField("symmetric_link_seed_op")
        if linked == spec.HasField("seed_op"):
            raise ValueError("a sampling spec needs one seed_op, or one symmetric_link_seed_op")
        self.seed_set = None if linked else spec.seed_op.node_set_name
        seed = (spec.symmetric_link_seed_op if linked else spec.seed_op).op_name
        self._steps = [
            Step(
                op.edge_set_name,
                op.sample_size,
                name=f"op {op.op_name}",
                inputs=tuple(SEEDS if name == seed else f"op {name}" for name in op.input_op_names),
                direction="out",
                strategy=STRATEGIES[op.strategy][0],
                weight=STRATEGIES[op.strategy][1],
            )
            for op in spec.sampling_ops
        ]
        super().__init__(self._steps, disjoint=True)

    def lower(self, graph: Graph) -> Plan:
        """The plan. An edge set without the feature `weight` has equal weights."""
        steps = [
            replace(step, weight=None, strategy="random")
            if step.weight and step.weight not in named(graph.edges, step.edge_set, "edge set")
            else step
            for step in self._steps
        ]
        return Plan(steps, disjoint=True).lower(graph)


def read_sampling_spec(spec: Any) -> SamplingSpec:
    """A sampler from the path of a `SamplingSpec` text file. It follows outgoing edges."""
    return SamplingSpec(protos.load("SamplingSpec", spec))


def _field(name: str, feature: Feature) -> Field:
    if feature.dtype in ("string", "bool"):
        return Field(name, kind="text" if feature.dtype == "string" else "bool")
    return Field(name, kind="vector" if feature.shape else None, dtype=feature.dtype)


def _table(path: Path, ids: list[str], entry: Any) -> tuple[Any, list[str], dict[str, Field]]:
    """A table's source, the names of its id columns, and its fields."""
    from graphfeed.tables.cells import as_arrow
    from graphfeed.tables.sources import header_of

    features = {
        name: Feature.of(entry.features[name], name)
        for name in sorted(entry.features)
        if name not in ("#id", "#source", "#target")
    }
    if re.search(r"[.-](tfrecords?|tfr)\b", path.name):
        records, wanted = (
            Records(path),
            {f"#{name}": Feature("string", (), {"text": True}) for name in ids} | features,
        )
        keys, parts = (
            wire.MapKeys([key for name, each in wanted.items() for key in each.keys(name)]),
            [],
        )
        for piece in some_pieces(len(records), 1 << 14):
            rows = np.arange(piece.start, piece.stop)
            found = records.fetch(rows).field(1).entries(1, keys)
            parts.append(
                {
                    name: Column.of(decoded(found, name, each, np.arange(len(rows) + 1)))
                    for name, each in wanted.items()
                }
            )
        columns = {name: concat_columns((part[name] for part in parts), Space()) for name in wanted}
        source = {name: as_arrow(columns[f"#{name}"].values) for name in ids}  # type: ignore[arg-type]
        return source or None, ids, {name: Field(values=columns[name]) for name in features}
    pattern = table_source(path)
    header = header_of(pattern, [f"#{name}" for name in ids], ids)
    fields = {name: _field(name, each) for name, each in features.items()}
    return pattern, [f"#{name}" if f"#{name}" in header else name for name in ids], fields


def read_unigraph(schema: PathLike, *, bad_rows: BadRows = "error", **options: Any) -> Graph:
    """The graph of a unigraph schema file, whose tables are CSV or TFRecord.

    `bad_rows="drop"` leaves out edges to unknown nodes, as TF-GNN's sampler does unasked.
    The options are those of `from_tables`; TFRecord tables are read into memory first.
    """
    proto, folder = protos.load("GraphSchema", schema), Path(schema).parent

    def table(name: str, entry: Any, ids: list[str]) -> tuple[Any, list[str], dict[str, Field]]:
        if not entry.metadata.filename:
            raise ValueError(f"{schema} gives {name!r} no metadata.filename")
        return _table(folder / entry.metadata.filename, ids, entry)

    nodes, edges, context = {}, {}, None
    for name, entry in sorted(proto.node_sets.items()):
        if not name.startswith(READOUT):
            source, (key,), columns = table(name, entry, ["id"])
            nodes[name] = NodeTable(source, key, columns=columns)
    for name, entry in sorted(proto.edge_sets.items()):
        if not name.startswith(READOUT):
            source, ends, columns = table(name, entry, ["source", "target"])
            swapped = any(
                (pair.key, pair.value) == ("edge_type", "reversed") for pair in entry.metadata.extra
            )
            src, dst = ends[::-1] if swapped else ends
            edges[name] = EdgeTable(
                source, (entry.source, src), (entry.target, dst), columns=columns, bad_rows=bad_rows
            )
    if proto.context.features:
        source, _, columns = table("context", proto.context, [])
        context = Table(source, columns=columns)
    return from_tables(nodes, edges, context=context, **options)


def read_seeds(
    path: PathLike, ends: dict[str, NodeSet], readout: Any = None
) -> tuple[list[Array], Column | None]:
    """A seeds table's id columns as rows of these node sets, and its `label` if `readout` has
    one."""
    source, ids, columns = _table(Path(path), list(ends), readout or protos.new("NodeSet"))
    if others := columns.keys() - {"label"}:
        raise ValueError(f"of {READOUT}'s features only 'label' is kept; take {min(others)!r} out")
    for (end, nodes), name in zip(ends.items(), ids, strict=True):
        columns[f"#{end}"] = (
            Field(name, kind="text")
            if isinstance(nodes.keys, Ragged)
            else Field(name, dtype="int64")
        )
    table = from_tables({"seeds": NodeTable(source, columns=columns)}).node
    rows = [
        table[f"#{end}"] if n.keys is None else n.lookup(table[f"#{end}"])
        for end, n in ends.items()
    ]
    return rows, table.columns.get("label")


def _link_set(graph: Graph, spec: SamplingSpec, proto: Any) -> str:
    """The edge set between the node sets that the schema reads out; the first op's if it fits."""
    names = [step.edge_set for hop in spec.hops for step in hop] + list(graph.edges)
    roles = [f"{READOUT}/{role}" for role in ("source", "target")]
    wanted = [proto.edge_sets[role].source for role in roles if role in proto.edge_sets]
    for name in names:
        edges = named(graph.edges, name, "edge set")
        if len(wanted) < 2 or [edges.src_set, edges.dst_set] == wanted:
            return name
    raise ValueError(f"the link seeds join {wanted}, and no edge set does; add one, be it empty")


def unigraph_task(
    graph: Graph, spec: SamplingSpec, seeds: PathLike | None = None, schema: PathLike | None = None
) -> Task:
    """The task of a sampling spec and a seeds table; without one, of every node of the seed set.

    Seeds have an id, or a source and a target, and a `label` if the schema's `_readout` has one.
    """
    if seeds is None:
        if spec.seed_set is None:
            raise ValueError("a spec with link seeds needs a seeds file")
        return NodeTask(graph, {spec.seed_set: None}, spec)
    proto = protos.new("GraphSchema") if schema is None else protos.load("GraphSchema", schema)
    readout = proto.node_sets[READOUT]
    if (name := spec.seed_set) is not None:
        (rows,), labels = read_seeds(seeds, {"id": named(graph.nodes, name, "node set")}, readout)
        return NodeTask(graph, {name: rows}, spec, labels={name: labels})
    edges = graph.edges[name := _link_set(graph, spec, proto)]
    ends = {"source": graph.nodes[edges.src_set], "target": graph.nodes[edges.dst_set]}
    pairs, labels = read_seeds(seeds, ends, readout)
    return LinkTask(graph, {name: pairs}, spec, labels={name: labels})
