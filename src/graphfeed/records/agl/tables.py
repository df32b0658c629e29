"""The node and edge tables of AGL's sampler, as a graph."""

from typing import Any

from graphfeed.arrays.columns import Column
from graphfeed.arrays.dense import offsets_of
from graphfeed.arrays.ragged import Ragged, Sparse
from graphfeed.graph.edges import EdgeSet
from graphfeed.graph.graph import Graph
from graphfeed.graph.nodes import NodeSet
from graphfeed.kernels.jit import Array
from graphfeed.records.agl.spec import AglFeature, Layout, parse_spec
from graphfeed.remote.url import PathOrUrl, StorageOptions
from graphfeed.tables.build import from_tables
from graphfeed.tables.downloads import Downloads
from graphfeed.tables.field_spec import Field
from graphfeed.tables.specs import EdgeTable, NodeTable


def _parse_cells(cells: Column, features: dict[str, AglFeature], file: str) -> dict[str, Column]:
    """Cells hold each feature in turn, between tabs; values have blanks or commas between them."""
    import pyarrow as pa
    import pyarrow.compute as pc

    from graphfeed.tables.cells import as_arrow, empty_as_null

    text = as_arrow(cells.as_keys())
    # Further tabs make the features that a cell leaves off its end empty.
    tabs = pa.scalar("\t" * len(features), text.type)
    padded = pc.binary_join_element_wise(text, tabs, pa.scalar("", text.type))
    by_feature = pc.split_pattern(padded, "\t")
    columns = {}
    for place, (name, feature) in enumerate(features.items()):
        spaced = pc.replace_substring(pc.list_element(by_feature, place), ",", " ")
        words = pc.utf8_split_whitespace(empty_as_null(pc.utf8_trim_whitespace(spaced)))
        lengths = pc.fill_null(pc.list_value_length(words), 0).to_numpy()
        if feature.layout == Layout.DENSE and (lengths != feature.dim).any():
            row = int((lengths != feature.dim).argmax())
            raise ValueError(
                f"{file}, row {row + 1}: {name!r} has {lengths[row]} values, not {feature.dim}"
            )
        try:
            columns[name] = Column(_parse_words(words.flatten(), offsets_of(lengths), feature))
        except (pa.ArrowInvalid, ValueError) as error:
            raise ValueError(f"{file}: {name!r} does not parse: {error}") from None
    return columns


def _parse_words(words: Any, offsets: Array, feature: AglFeature) -> Any:
    """A feature's values, from an Arrow array of all rows' words."""
    import pyarrow as pa
    import pyarrow.compute as pc

    from graphfeed.tables.cells import as_ragged

    def converted(text: Any) -> Any:
        if feature.kind is bytes:
            return as_ragged(text)
        return text.cast(pa.from_numpy_dtype(feature.kind)).to_numpy()

    if feature.layout == Layout.SPARSE_KV:  # each word is key:value
        pairs = pc.split_pattern(words, ":")
        values = converted(pc.list_element(pairs, 1))
        return Sparse(values, pc.list_element(pairs, 0).cast(pa.int64()), offsets, feature.dim)
    values = converted(words)
    if feature.layout == Layout.DENSE and feature.kind is not bytes:
        return values.reshape(-1, feature.dim)
    if feature.layout == Layout.DENSE and feature.dim == 1:
        return values
    return Ragged(values, offsets)


def read_agl_tables(
    edges: PathOrUrl,
    nodes: PathOrUrl | None = None,
    spec: Any = None,
    *,
    time: str | None = None,
    storage_options: StorageOptions = None,
) -> Graph:
    """The graph of AGL's edge table and optional node table.

    Edges go from `node2_id` to `node1_id`.

    Args:
        edges: The edge table. Its attribute columns are kept, for `weight`, `where` and the like.
        nodes: The node table.
        spec: AGL's `subgraph_spec`, which says what the feature cells hold.
        time: The edge attribute that holds times.
        storage_options: For fsspec, if a table is at a URL.
    """
    with Downloads(storage_options) as downloads:
        return _read_tables(downloads.table(edges), downloads.table(nodes), spec, time)


def _read_tables(edges: PathOrUrl, nodes: PathOrUrl | None, spec: Any, time: str | None) -> Graph:
    parsed = parse_spec(spec or {})
    node_features = next(iter(parsed.nodes.values()), {})
    edge_features = next(iter(parsed.edges.values()), {})
    if node_features and nodes is None:
        raise ValueError("the spec lists node features; give the node table as nodes=")

    # The format has no null key: with `null=[]`, `NULL` is a key like any other.
    node_tables = None
    if nodes is not None:
        fields = {"cells": _cells_field("node_feature")} if node_features else {}
        node_tables = {"node": NodeTable(nodes, "node_id", columns=fields, null=[])}
    edge_table = EdgeTable(edges, "node2_id", "node1_id", time=time, null=[])
    graph = from_tables(node_tables, {"edge": edge_table})

    node_data = {}
    if node_features:
        node_data = _parse_cells(graph.node.column("cells"), node_features, str(nodes))
    edge_data = graph.edge.columns
    edge_data.pop("edge_feature", None)
    if edge_features:  # read again, as text with its tabs
        table = NodeTable(edges, columns={"cells": _cells_field("edge_feature")})
        cells = from_tables({"rows": table}).node.column("cells")
        features = _parse_cells(cells, edge_features, str(edges))
        edge_data |= {name: column for name, column in features.items() if name != time}
    node_set = NodeSet(graph.node.size, node_data, keys=graph.node.keys)
    edge_set = EdgeSet("node", graph.edge.src, "node", graph.edge.dst, edge_data, time=time)
    return Graph({"node": node_set}, {"edge": edge_set})


def _cells_field(column: str) -> Field:
    return Field(column, kind="text", trim=False)
