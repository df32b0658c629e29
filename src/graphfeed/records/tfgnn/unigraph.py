"""TF-GNN's inputs: a unigraph as a graph, and a seeds table as a task."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Literal, NamedTuple

from graphfeed.arrays.checks import named
from graphfeed.arrays.columns import Column
from graphfeed.arrays.ragged import Ragged
from graphfeed.graph.graph import Graph
from graphfeed.graph.nodes import NodeSet
from graphfeed.kernels.jit import Array
from graphfeed.ops.selection import ColumnNames
from graphfeed.records import protos
from graphfeed.records.at_url import fetched_records
from graphfeed.records.tfgnn.readout import READOUT
from graphfeed.records.tfgnn.sampling_spec import SamplingSpec
from graphfeed.records.tfgnn.table_files import TableFile, open_table
from graphfeed.remote.url import Location, PathOrUrl, as_location, beside
from graphfeed.tables.build import from_tables
from graphfeed.tables.downloads import Downloads
from graphfeed.tables.field_spec import Field
from graphfeed.tables.specs import BadRows, EdgeTable, NodeTable, Table
from graphfeed.tasks.examples import KnownRows
from graphfeed.tasks.links import LinkTask
from graphfeed.tasks.nodes import NodeTask
from graphfeed.tasks.task import Task


def read_unigraph(schema: PathOrUrl, *, bad_rows: BadRows = "error", **options: Any) -> Graph:
    """The graph of a unigraph schema file, whose tables are CSV or TFRecord.

    `bad_rows="drop"` leaves out edges to unknown nodes, as TF-GNN's sampler does unasked.
    The options are those of `from_tables`; TFRecord tables are read into memory first.
    """
    with Downloads.for_build(options) as downloads:
        tables = _tables(as_location(schema, downloads.options), bad_rows, downloads)
        return from_tables(**tables, **options)


def _tables(schema: Location, bad_rows: BadRows, downloads: Downloads) -> dict[str, Any]:
    """The arguments of `from_tables` that a schema describes."""
    proto = protos.load("GraphSchema", schema)

    def table_of(name: str, entry: Any, ids: list[str]) -> TableFile:
        if not entry.metadata.filename:
            raise ValueError(f"{schema} gives {name!r} no metadata.filename")
        path = fetched_records(downloads, beside(schema, entry.metadata.filename))
        return open_table(path, ids, entry)

    # The format has no null key: with `null=[]`, `NULL` is a key like any other.
    nodes = {}
    for name, entry in _graph_sets(proto.node_sets):
        table = table_of(name, entry, ["id"])
        nodes[name] = NodeTable(table.source, table.id_columns[0], columns=table.fields, null=[])
    edges = {}
    for name, entry in _graph_sets(proto.edge_sets):
        table = table_of(name, entry, ["source", "target"])
        src, dst = reversed(table.id_columns) if _is_reversed(entry) else table.id_columns
        edges[name] = EdgeTable(
            table.source,
            (entry.source, src),
            (entry.target, dst),
            columns=table.fields,
            bad_rows=bad_rows,
            null=[],
        )
    context = None
    if proto.context.features:
        table = table_of("context", proto.context, [])
        context = Table(table.source, columns=table.fields)
    return {"nodes": nodes, "edges": edges, "context": context}


def _graph_sets(entries: Mapping[str, Any]) -> list[tuple[str, Any]]:
    """A schema's sets in order of name, less those that describe seeds."""
    return [(name, entries[name]) for name in sorted(entries) if not name.startswith(READOUT)]


def _is_reversed(edge_entry: Any) -> bool:
    extra = [(pair.key, pair.value) for pair in edge_entry.metadata.extra]
    return ("edge_type", "reversed") in extra


class SeedFile(NamedTuple):
    """What a table of seeds holds."""

    rows: dict[str, Array]  # by id column: rows of its node set
    labels: Column | None


def read_seeds(path: PathOrUrl, node_sets: dict[str, NodeSet], readout: Any = None) -> SeedFile:
    """A seeds table. `node_sets` has the set of each id column.

    It has a `label` if the schema's entry `readout` lists one.
    """
    with Downloads() as downloads:
        return _read_seeds(fetched_records(downloads, path), node_sets, readout)


def _read_seeds(path: Path, node_sets: dict[str, NodeSet], readout: Any) -> SeedFile:
    file = open_table(path, list(node_sets), readout or protos.new("NodeSet"))
    if others := file.fields.keys() - {"label"}:
        raise ValueError(f"of {READOUT}'s features only 'label' is kept; take {min(others)!r} out")
    fields = dict(file.fields)
    for (end, nodes), column in zip(node_sets.items(), file.id_columns, strict=True):
        if isinstance(nodes.keys, Ragged):
            fields[f"#{end}"] = Field(column, kind="text")
        else:
            fields[f"#{end}"] = Field(column, dtype="int64")
    table = from_tables({"seeds": NodeTable(file.source, columns=fields, null=[])}).node
    rows = {}
    for end, nodes in node_sets.items():
        ids = table[f"#{end}"]
        rows[end] = ids if nodes.keys is None else nodes.lookup(ids)
    return SeedFile(rows, table.columns.get("label"))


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
    graph: Graph,
    spec: SamplingSpec,
    seeds: PathOrUrl | None = None,
    schema: PathOrUrl | None = None,
    *,
    time: Literal["all"] | None = None,
    withhold: ColumnNames | None = None,
    timeless: Iterable[str] = (),
) -> Task:
    """The task of a sampling spec and a seeds table; without one, of every node of the seed set.

    Seeds have an id, or a source and a target, and a `label` if the schema's `_readout` has one.
    The other arguments are those of a task.
    """
    proto = protos.new("GraphSchema") if schema is None else protos.load("GraphSchema", schema)
    readout = proto.node_sets[READOUT]
    if spec.seed_set is not None:
        ids = labels = None
        if seeds is not None:
            file = read_seeds(seeds, {"id": named(graph.nodes, spec.seed_set, "node set")}, readout)
            ids = KnownRows(file.rows["id"])
            labels = file.labels
        return NodeTask(
            graph,
            {spec.seed_set: ids},
            spec,
            labels={spec.seed_set: labels},
            time=time,
            withhold=withhold,
            timeless=timeless,
        )
    if seeds is None:
        raise ValueError("a spec with link seeds needs a seeds file")
    name = _link_set(graph, spec, proto)
    edges = graph.edges[name]
    ends = {"source": graph.nodes[edges.src_set], "target": graph.nodes[edges.dst_set]}
    file = read_seeds(seeds, ends, readout)
    return LinkTask(
        graph,
        {name: (file.rows["source"], file.rows["target"])},
        spec,
        labels={name: file.labels},
        time=time,
        withhold=withhold,
        timeless=timeless,
    )
