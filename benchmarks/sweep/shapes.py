"""The inputs, made from a seed. Each is a graph; a table's shape is one that gets written out."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

import numpy as np

import graphfeed as gf
from benchmarks import workloads

NODES = 30_000
EDGES_A_NODE = 10
WIDTH = 32  # floats a node
TABLE_ROWS = 10_000
TABLE_WIDTH = 8
WIDE = 200
MOLECULES = 1000
NODE_SETS, EDGE_SETS = workloads.TYPED["many-typed"]
LAST_TIME = 2**20
FANOUTS = [10, 10]
STEPS = 6  # batches in a pass over a loader
SMOKE_SHARE = 50  # a smoke run divides every size by this


def random():
    return np.random.default_rng(0)


def floats(rows, width):
    return random().random((rows, width), np.float32)


def ends_of(indptr, indices):
    """The sources and destinations of a CSC graph."""
    return indices, np.repeat(np.arange(len(indptr) - 1, dtype=np.int32), np.diff(indptr))


def bare(csc):
    return gf.Graph.from_edges(*ends_of(csc["indptr"], csc["indices"]), len(csc["indptr"]) - 1)


def power_law(nodes, width=WIDTH, degree=EDGES_A_NODE):
    graph = bare(workloads.power_law(nodes, nodes * degree, 0))
    return graph.with_columns({"node": {"x": floats(nodes, width)}}) if width else graph


def road(nodes):
    return bare(workloads.road(2 * round(nodes**0.5 / 2)))


def hub(nodes):
    return bare(workloads.hub(nodes, nodes * EDGES_A_NODE))


def vast(nodes):
    """Few edges among very many nodes."""
    src, dst = random().integers(0, nodes, (2, nodes // 20), np.int32)
    return gf.Graph.from_edges(src, dst, nodes)


def typed(nodes, degree=EDGES_A_NODE):
    arrays = workloads.typed(NODE_SETS, EDGE_SETS, nodes, nodes * degree)
    size = nodes // NODE_SETS
    node_sets = {}
    edge_sets = {}
    for number, (src_set, name, dst_set) in enumerate(workloads.relations(NODE_SETS, EDGE_SETS)):
        src, dst = ends_of(arrays[f"indptr{number}"], arrays[f"indices{number}"])
        node_sets[src_set] = gf.NodeSet(size, {"x": floats(size, WIDTH)})
        edge_sets[name] = gf.EdgeSet(src_set, src, dst_set, dst)
    return gf.Graph(node_sets, edge_sets)


def timed(nodes):
    edges = power_law(nodes, width=0).edge
    times = {"t": random().integers(0, LAST_TIME, edges.size)}
    return gf.Graph.from_edges(edges.src, edges.dst, nodes, edge_data=times, edge_time="t")


def column_of(kind, rows):
    if kind == "4B":
        return floats(rows, 1)
    if kind == "4kB":
        return floats(rows, 1024)
    if kind == "float16":
        return floats(rows, WIDTH).astype(np.float16)
    lengths = random().integers(0, 80 if kind == "text" else 40, rows)
    offsets = np.r_[0, lengths.cumsum()]
    letters = random().integers(ord("a"), ord("z") + 1, offsets[-1])
    if kind == "text":
        return gf.Ragged(letters.astype(np.uint8), offsets, "text")
    if kind == "ragged":
        return gf.Ragged(letters, offsets)
    places = np.arange(offsets[-1]) - offsets[:-1].repeat(lengths)
    columns = (places * 200 + letters).astype(np.int32)  # they rise within each row
    return gf.Sparse(letters.astype(np.float32), columns, offsets, workloads.SPARSE_WIDTH)


def with_column(kind, nodes):
    return power_law(nodes, width=0).with_columns({"node": {"x": column_of(kind, nodes)}})


def molecules(count, atoms=None):
    arrays = workloads.molecules(count, atoms)
    sizes = arrays["nodes"]
    starts = (sizes.cumsum() - sizes).repeat(arrays["edges"])
    # Each molecule fills a cube, with one atom to a unit of volume.
    sides = np.cbrt(sizes, dtype=np.float32).repeat(sizes)[:, None]
    return gf.Graph.from_edges(
        arrays["pairs"][:, 0] + starts,
        arrays["pairs"][:, 1] + starts,
        node_data={"x": arrays["x"].astype(np.int64), "pos": floats(sizes.sum(), 3) * sides},
        edge_data={"edge_attr": arrays["edge_attr"].astype(np.int64)},
        context={"y": arrays["y"]},
        node_sizes=sizes,
        edge_sizes=arrays["edges"],
    )


@dataclass(frozen=True)
class Shape:
    kind: str  # "graph", "molecules" or "table"
    make: Callable[[int], gf.Graph]
    size: int  # nodes, or molecules
    batch_size: int = 256
    least: int = 100  # a smoke run shrinks `size` no further
    text_keys: bool = False


SHAPES = {
    "tiny": Shape("graph", partial(power_law, degree=2), 16, batch_size=2),
    "tiny-typed": Shape("graph", partial(typed, degree=8), 4 * NODE_SETS, batch_size=2),
    "bare": Shape("graph", partial(power_law, width=0), NODES),
    "usual": Shape("graph", power_law, NODES),
    "10x": Shape("graph", power_law, 10 * NODES, batch_size=2560),
    "road": Shape("graph", road, 3 * NODES),
    "hub": Shape("graph", hub, NODES),
    "vast": Shape("graph", vast, 2_000_000, batch_size=16),
    "many-typed": Shape("graph", typed, NODES),
    "timed": Shape("graph", timed, NODES),
    **{
        kind: Shape("graph", partial(with_column, kind), NODES)
        for kind in ("4B", "float16", "text", "ragged", "sparse")
    },
    "4kB": Shape("graph", partial(with_column, "4kB"), NODES // 4, batch_size=32),
    "molecules-tiny": Shape("molecules", partial(molecules, atoms=3), 2, batch_size=2),
    "molecules": Shape("molecules", molecules, MOLECULES, batch_size=128),
    "molecules-10x": Shape("molecules", molecules, 10 * MOLECULES, batch_size=1280),
    "graphs-of-3": Shape("molecules", partial(molecules, atoms=3), 4 * MOLECULES, batch_size=128),
    "graphs-of-5000": Shape("molecules", partial(molecules, atoms=5000), 8, batch_size=2, least=2),
    "table-tiny": Shape("table", partial(power_law, width=TABLE_WIDTH, degree=2), 16),
    "table-tiny-wide": Shape("table", partial(power_law, width=WIDE, degree=2), 16),
    "table-bare": Shape("table", partial(power_law, width=0), TABLE_ROWS),
    "table": Shape("table", partial(power_law, width=TABLE_WIDTH), TABLE_ROWS),
    "table-10x": Shape("table", partial(power_law, width=TABLE_WIDTH), 10 * TABLE_ROWS),
    "table-wide": Shape("table", partial(power_law, width=WIDE), TABLE_ROWS // 5),
    "text-keys": Shape("table", partial(power_law, width=TABLE_WIDTH), TABLE_ROWS, text_keys=True),
}


@dataclass(frozen=True)
class References:
    """The shapes that give the model its costs."""

    tiny: str  # the fixed cost of a call
    usual: str  # the cost of a byte
    bare: str | None = None  # the usual shape without columns, which tells ids from columns
    tiny_of_many: str | None = None  # the fixed cost of a further set or column
    many: str | None = None  # the odd shape that needs that cost


REFERENCES = {
    "graph": References("tiny", "usual", "bare", "tiny-typed", "many-typed"),
    "molecules": References("molecules-tiny", "molecules"),
    "table": References("table-tiny", "table", "table-bare", "table-tiny-wide", "table-wide"),
}

# The groups of odd shapes from which a call picks those that bear on it.
PLAIN = ("10x", "road", "hub", "vast")
TYPED = ("many-typed",)
TIMED = ("timed",)
STRUCTURES = PLAIN + TYPED + TIMED
DENSE = ("4B", "4kB", "float16")
UNEVEN = ("text", "ragged", "sparse")
GRAPHS = STRUCTURES + DENSE + UNEVEN
SMALL_GRAPHS = ("molecules-10x", "graphs-of-3")  # small enough for a dense adjacency matrix
WHOLE = (*SMALL_GRAPHS, "graphs-of-5000")
TABLES = ("table-10x", "table-wide", "text-keys")


class Inputs:
    """One shape's graph, and what many calls need of it."""

    def __init__(self, name: str, folder: Path, smoke: bool):
        self.shape = SHAPES[name]
        self.folder = folder
        size = self.shape.size
        self.batch_size = self.shape.batch_size
        if smoke:
            size = max(size // SMOKE_SHARE, min(size, self.shape.least))
            self.batch_size = min(self.batch_size, 8)
        self.graph = self.shape.make(size)
        self.is_whole = self.shape.kind == "molecules"
        self.is_typed = len(self.graph.nodes) > 1
        # Seeds and links come from the first edge set.
        self.edge_set, self.edges = next(iter(self.graph.edges.items()))
        self.node_set = self.edges.dst_set
        self.nodes = self.graph.nodes[self.node_set]
        self.at_a_time = {"time": LAST_TIME // 2} if self.edges.time else {}
        self._paths = 0

    @property
    def parts(self):
        """What has a fixed cost each: the sets of a graph, or the columns of a table."""
        if self.shape.kind == "table":
            return self.nodes["x"].shape[1] if "x" in self.nodes else 0
        return len(self.graph.sets)

    def new_path(self, suffix=""):
        self._paths += 1
        return self.folder / f"file{self._paths}{suffix}"

    def new_folder(self):
        path = self.new_path()
        path.mkdir()
        return path

    @cached_property
    def seeds(self):
        """Enough for a pass over a loader: molecules, or nodes that have an edge."""
        choices = self.graph.num_components if self.is_whole else np.unique(self.edges.dst)
        return random().choice(choices, STEPS * self.batch_size)

    @cached_property
    def pairs(self):
        rows = random().integers(0, self.edges.size, STEPS * self.batch_size)
        return self.edges.src[rows], self.edges.dst[rows]

    def node_task(self, sampler, graph=None):
        graph = self.graph if graph is None else graph
        return gf.NodeTask(graph, {self.node_set: self.seeds}, sampler, **self.at_a_time)

    def link_task(self, sampler, negatives=1):
        pairs = {self.edge_set: self.pairs}
        return gf.LinkTask(self.graph, pairs, sampler, negatives=negatives, **self.at_a_time)

    @cached_property
    def task(self):
        """The plainest task on this shape."""
        if self.is_whole:
            return gf.GraphTask(self.graph, self.seeds, labels="y")
        return self.node_task(gf.Neighbors(FANOUTS))

    def batch(self, task=None):
        """A new batch each time, since a batch keeps what it has once worked out."""
        task = self.task if task is None else task
        return task.take(np.arange(min(self.batch_size, len(task))))

    @cached_property
    def store(self):
        path = self.new_path(".gf")
        self.graph.save(path)
        return path

    @cached_property
    def dicts(self):
        """A dict of arrays for each molecule."""
        nodes, edges = self.nodes, self.edges
        node_cuts = nodes.sizes.cumsum()[:-1]
        edge_cuts = edges.sizes.cumsum()[:-1]
        starts = np.r_[0, node_cuts].repeat(edges.sizes)
        pairs = np.stack([edges.src - starts, edges.dst - starts], 1)
        parts = {
            "x": np.split(nodes["x"].copy(), node_cuts),
            "pos": np.split(nodes["pos"].copy(), node_cuts),
            "edge_attr": np.split(edges["edge_attr"].copy(), edge_cuts),
            "pairs": np.split(pairs, edge_cuts),
            "y": self.graph.context["y"].copy(),
        }
        return [dict(zip(parts, each, strict=True)) for each in zip(*parts.values(), strict=True)]
