"""The `GraphSchema` beside the records, and the keys of a record's features."""

from collections.abc import Iterator, Mapping
from typing import Any, Literal, NamedTuple, TypeAlias

from graphfeed.arrays.checks import named
from graphfeed.graph.edges import EdgeSet
from graphfeed.graph.graph import Graph
from graphfeed.graph.rows import Rows
from graphfeed.records import protos
from graphfeed.records.tfgnn.features import Feature

SCHEMA_FILE = "graph_schema.pbtxt"
WHOLE_GRAPHS = protos.ENUMS["GraphType"]["FULL"]
SUBGRAPHS = protos.ENUMS["GraphType"]["SUBGRAPH"]

Part: TypeAlias = Literal["context", "nodes", "edges"]


class TableName(NamedTuple):
    """The context, which has the empty name, or a set."""

    part: Part
    name: str = ""

    @property
    def prefix(self) -> str:
        """What the keys of its features start with."""
        return "context/" if self.part == "context" else f"{self.part}/{self.name}."

    def entry(self, schema: Any) -> Any:
        """Its entry in a schema, which is made if it is not there."""
        if self.part == "context":
            return schema.context
        return schema.node_sets[self.name] if self.part == "nodes" else schema.edge_sets[self.name]


def tables_of(graph: Graph) -> Iterator[tuple[TableName, Rows]]:
    """A graph's context and sets."""
    yield TableName("context"), graph.context
    for name, rows in graph.sets.items():
        yield TableName("edges" if isinstance(rows, EdgeSet) else "nodes", name), rows


class TableSchema(NamedTuple):
    """What a schema says of the context or of one set."""

    prefix: str  # of its keys
    features: dict[str, Feature]
    refs: dict[str, str]
    targets: tuple[str, ...]

    @classmethod
    def of(cls, schema: Any, table: TableName, prefix: str) -> "TableSchema":
        """From the table's entry. Every key of the records starts with `prefix`."""
        entries = table.entry(schema).features
        features = {name: Feature.of(entries[name], name) for name in sorted(entries)}
        places = _noted(features, "target")
        targets = tuple(sorted(places, key=places.__getitem__))
        return cls(prefix + table.prefix, features, _noted(features, "refs"), targets)

    def keys(self, *more: str) -> list[str]:
        """The keys of its features, and of these further ones."""
        own = [key for name, feature in self.features.items() for key in feature.keys(name)]
        return [self.prefix + key for key in (*own, *more)]


def _noted(features: Mapping[str, Feature], key: str) -> dict[str, Any]:
    return {name: feature.note[key] for name, feature in features.items() if key in feature.note}


class Ends(NamedTuple):
    """The node sets that an edge set joins."""

    source: str
    target: str


class Schema:
    """A checked `GraphSchema`, with its sets in order of name."""

    def __init__(self, proto: Any, prefix: str) -> None:
        self.proto = proto
        self.context = TableSchema.of(proto, TableName("context"), prefix)
        self.nodes = {
            name: TableSchema.of(proto, TableName("nodes", name), prefix)
            for name in sorted(proto.node_sets)
        }
        self.edges = {
            name: TableSchema.of(proto, TableName("edges", name), prefix)
            for name in sorted(proto.edge_sets)
        }
        self.sets = self.nodes | self.edges
        self.ends: dict[str, Ends] = {}
        for name in self.edges:
            if name in self.nodes:
                raise ValueError(
                    f"the schema has a node set and an edge set called {name!r}; rename one"
                )
            self.ends[name] = Ends(proto.edge_sets[name].source, proto.edge_sets[name].target)
            for node_set in self.ends[name]:
                named(self.nodes, node_set, "node set")
        self.root_set = next((name for name in proto.info.root_set if name in self.nodes), None)
        self.has_whole_graphs = proto.info.graph_type == WHOLE_GRAPHS and self.root_set is None

    def keys(self) -> list[str]:
        """Every key that a record may have."""
        keys = self.context.keys()
        for nodes in self.nodes.values():
            keys += nodes.keys("#size")
        for edges in self.edges.values():
            keys += edges.keys("#size", "#source", "#target")
        return list(dict.fromkeys(keys))
