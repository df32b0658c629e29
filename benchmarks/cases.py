"""The cases. Each names a job, which every side's module has a function for."""

from dataclasses import dataclass, field
from typing import Any

from benchmarks import records, workloads
from benchmarks.workloads import COLUMNS


@dataclass(frozen=True)
class Case:
    """`target` is the wanted ratio to the fastest of `peers`; `options` go to the job."""

    job: str
    workload: str
    peers: tuple[str, ...]
    target: float | None
    options: dict[str, Any] = field(default_factory=dict)
    ours: str = "ours"  # the module that has our side's job


def sample(workload: str, peers: str, target: float | None, *fanouts: int, **options: Any) -> Case:
    """A loader of 1,024 shuffled examples a batch."""
    return Case("sample", workload, tuple(peers.split()), target, {"fanouts": fanouts, **options})


def molecules(
    peers: str, target: float | None, batch_size: int, workload: str = "molecules", **options: Any
) -> Case:
    """A loader of shuffled whole graphs; the time is that of a thousand."""
    options = {"batch_size": batch_size, **options}
    return Case("molecules", workload, tuple(peers.split()), target, options)


WALKERS = ("dgl_walks", "pyg_walks")
LONG_WALKS = {"count": 12_800, "length": 40}
OTHER_DROP_INS = (
    *("clusters", "random-nodes", "saint-nodes", "saint-edges", "saint-walks", "shadow"),
    *("node-loader", "link-loader", "dense", "temporal"),
)
CASES = {
    "sample": sample("large", "pyg", 20, 15, 10, 5),
    "sample-small": sample("small", "pyg", 8, 15, 10, 5),
    "layered": sample("large", "graphbolt", 12, 15, 10, 5, layered=True),
    "features": sample("large", "pyg", 5, 15, 10, 5, features=True),
    "layered-features": sample("large", "graphbolt", 5, 15, 10, 5, layered=True, features=True),
    "to-pyg": sample("large", "pyg", 4.5, 15, 10, 5, features=True, adapter="pyg"),
    "disjoint": sample("large", "pyg", 12, 10, 10, disjoint=True),
    "disjoint-small": sample("small", "pyg graphflow", 7, 10, 10, disjoint=True),
    "link": sample("large", "pyg graphbolt", 10, 10, 10, link=True),
    "temporal": sample("large-timed", "pyg", 10, 10, 10, disjoint=True),
    "temporal-small": sample("small-timed", "pyg graphflow", 4, 10, 10, disjoint=True),
    "weighted": sample("large", "pyg graphbolt", 12, 15, 10, 5, weight="weight"),
    "labor": sample("large", "graphbolt", 10, 15, 10, 5, layered=True, labor=True),
    "typed": sample("typed", "pyg graphbolt", 10, 10, 10),
    "many-typed": sample("many-typed", "pyg", 8, 10, 10),
    "typed-timed": sample("database", "", None, 128, 64, batch_size=768),
    "link-768": sample("large", "", None, 12, 8, link=True, batch_size=768),
    "padded-sample": sample("large", "", None, 15, 10, 5, pad=True),
    "padded-disjoint": sample("large", "", None, 10, 10, disjoint=True, pad=True),
    "padded-typed": sample("typed", "", None, 10, 10, pad=True),
    "road": sample("road", "pyg", 2, 15, 10, 5),
    "hub": sample("hub", "pyg", 2, 15, 10, 5),
    "vast": sample("vast", "pyg", 2, 15, 10, 5, batch_size=16),
    **{f"rows-{kind}": sample(kind, "pyg", 2, 10, 10, features=True) for kind in COLUMNS},
    "rows-4kB-copy": sample("4kB", "copy", 0.77, 10, 10, features=True),
    "induced": Case(
        "induced", "large", ("dgl_subgraphs", "pyg_subgraphs"), 4, {"fanouts": (12, 8)}
    ),
    "shadow": Case("shadow", "large", ("pyg_subgraphs",), 10, {"fanouts": (10, 10)}),
    "seal": Case("seal", "small", ("pyg_subgraphs",), 50, {"hops": 1, "batch_size": 16}),
    "drop-in": Case(
        "drop_in", "large", ("native",), 0.8, {"fanouts": (15, 10, 5), "features": True}
    ),
    "drop-in-bare": Case("drop_in", "small", ("native",), 0.8, {"fanouts": (10, 10)}),
    "drop-in-link": Case("drop_in", "large", ("native",), 0.8, {"fanouts": (10, 10), "link": True}),
    "pagerank": Case("pagerank", "large", ("pyg",), None, {"top": 32}),
    **{
        f"drop-in-{name}": Case("other_drop_in", "small", ("pyg",), 1, {"name": name})
        for name in OTHER_DROP_INS
    },
    "compact": Case("compact", "ids", ("pyg", "graphbolt"), 5, {"array": "nodes"}),
    "compact-wide": Case("compact", "ids", ("pyg", "graphbolt"), 2, {"array": "wide"}),
    "saint": Case("saint", "large", WALKERS, 3, {"count": 6000, "length": 3}),
    "walks": Case("walks", "large", WALKERS, 12, LONG_WALKS),
    "node2vec": Case("walks", "large", WALKERS, 12, {**LONG_WALKS, "p": 0.5, "q": 2}),
    "pinsage": Case(
        "pinsage", "large", ("dgl_walks",), 4, {"count": 1024, "length": 3, "walks": 50, "top": 10}
    ),
    "one-seed": Case("one_seed", "small", ("pyg",), 3, {"fanouts": (10, 10)}),
    "molecules-32": molecules("kgcnn jraph pyg", 7, 32),
    "molecules-256": molecules("kgcnn jraph pyg", 9, 256),
    "molecules-3m": molecules("", None, 256, "molecules-3m"),
    "graphs-of-3": molecules("kgcnn jraph pyg", 2, 32, "graphs-of-3"),
    "graphs-of-5000": molecules("kgcnn jraph pyg", 2, 32, "graphs-of-5000"),
    "graphs-of-5000-copy": molecules("copy", 0.77, 32, "graphs-of-5000"),
    "padded-32": molecules("kgcnn jraph", 6, 32, pad="found"),
    "padded-256": molecules("kgcnn jraph", 6, 256, pad="found"),
    "packed-32": molecules("jraph", 2, 32, pad="packed"),
    "to-jraph-32": molecules("jraph", 2, 32, pad="found", adapter="jraph"),
    "molecules-drop-in": molecules("pyg", 2, 32, adapter="drop-in"),
    "lazy-drop-in": molecules("pyg", 1, 32, adapter="drop-in", lazy=True),
    "radius": Case("radius", "silicon", ("vesin",), 3, {"cutoff": 5.0}, "ours_atoms"),
    "radius-5000": Case("radius", "one-cell", ("vesin",), 1.5, {"cutoff": 5.0}, "ours_atoms"),
    "events": Case(
        "events", "events", ("tgm",), 4, {"fanouts": (20, 20), "batch_size": 600}, "ours_events"
    ),
    "encode": Case("encode", "orders", ("relbench",), 20, ours="ours_encoding"),
    "request-1m": Case("request", "shop-1m", ("plain_request",), 0.33, ours="ours_requests"),
    "request-100m": Case("request", "shop-100m", ("plain_request",), 0.33, ours="ours_requests"),
    "tables": Case("tables", "tables", ("polars",), 1.5),
    "tables-10x": Case("tables", "tables-10x", (), None, {"runs": 1}),
    "write-tfgnn": Case("write_tfgnn", "small", ("graphflow",), 5, {"fanouts": (10, 10)}),
    "read-tfgnn": Case("read_tfgnn", "small", ("tfdata",), 2, {"size": "51kB"}),
    "read-tfgnn-2kB": Case("read_tfgnn", "small", ("tfdata",), 2, {"size": "2kB"}),
    "read-agl": Case("read_agl", "small", ("protobuf",), 1.2, {"size": "51kB", "epochs": 1}),
    "read-agl-2kB": Case("read_agl", "small", ("protobuf",), 5, {"size": "2kB", "epochs": 1}),
    "read-agl-5": Case("read_agl", "small", ("protobuf",), 5, {"size": "51kB", "epochs": 5}),
    "start-up": Case("start_up", "large", ("pyg",), None, {"fanouts": (15, 10, 5)}),
}


def prepare(case: Case) -> None:
    """Generate what a case reads, unless its files are there."""
    if case.workload in workloads.GENERATORS:  # the other jobs make their own data
        workloads.prepare(case.workload)
    if case.options.keys() & {"link", "weight"}:
        workloads.prepare("large-extras")
    if "size" in case.options:
        records.prepare(case.workload, case.options["size"])
