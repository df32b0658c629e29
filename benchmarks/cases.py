"""The cases. Each names a job, which every side's module has a function for."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Case:
    """`target` is the wanted ratio to the fastest of `peers`; `options` go to the job."""

    job: str
    workload: str
    peers: tuple[str, ...]
    target: float | None
    options: dict[str, Any] = field(default_factory=dict)


def sample(workload: str, peers: str, target: float | None, *fanouts: int, **options: Any) -> Case:
    """A loader of 1,024 shuffled examples a batch."""
    return Case("sample", workload, tuple(peers.split()), target, {"fanouts": fanouts, **options})


CASES = {
    "sample": sample("large", "pyg", 10, 15, 10, 5),
    "sample-small": sample("small", "pyg", 8, 15, 10, 5),
    "layered": sample("large", "graphbolt", 12, 15, 10, 5, layered=True),
    "features": sample("large", "pyg", 5, 15, 10, 5, features=True),
    "layered-features": sample("large", "graphbolt", 5, 15, 10, 5, layered=True, features=True),
    "to-pyg": sample("large", "pyg", 4.5, 15, 10, 5, features=True, adapter="pyg"),
    "disjoint": sample("large", "pyg", 7, 10, 10, disjoint=True),
    "disjoint-small": sample("small", "pyg graphflow", 7, 10, 10, disjoint=True),
    "compact": Case("compact", "ids", ("pyg", "graphbolt"), 5, {"array": "nodes"}),
    "compact-wide": Case("compact", "ids", ("pyg", "graphbolt"), None, {"array": "wide"}),
    "one-seed": Case("one_seed", "small", ("pyg",), 3, {"fanouts": (10, 10)}),
    "tables": Case("tables", "tables", ("polars",), 1.5),
    "tables-10x": Case("tables", "tables-10x", (), None, {"runs": 1}),
    "start-up": Case("start_up", "large", ("pyg",), None, {"fanouts": (15, 10, 5)}),
}
