"""TF-GNN's `SamplingSpec` as a sampler."""

from dataclasses import replace
from typing import Any

from graphfeed.arrays.checks import named
from graphfeed.graph.graph import Graph
from graphfeed.records import protos
from graphfeed.remote.url import StorageOptions
from graphfeed.sampling.plan import Plan
from graphfeed.sampling.steps import SEEDS, HopPlan, Step

WEIGHT = "weight"  # the edge feature by which TF-GNN weighs and ranks edges


class SamplingSpec(Plan):
    """A TF-GNN sampling spec. `seed_set` is None if its seeds are links."""

    def __init__(self, spec: Any) -> None:
        has_link_seeds = spec.HasField("symmetric_link_seed_op")
        if has_link_seeds == spec.HasField("seed_op"):
            raise ValueError("a sampling spec needs one seed_op, or one symmetric_link_seed_op")
        seed_op = spec.symmetric_link_seed_op if has_link_seeds else spec.seed_op
        self.seed_set = None if has_link_seeds else seed_op.node_set_name
        self._steps = [_as_step(op, seed_op.op_name) for op in spec.sampling_ops]
        super().__init__(self._steps, disjoint=True)

    def lower(self, graph: Graph) -> HopPlan:
        """The plan. An edge set without the feature `weight` has equal weights."""
        steps = [
            replace(step, weight=None, strategy="random")
            if step.weight and step.weight not in named(graph.edges, step.edge_set, "edge set")
            else step
            for step in self._steps
        ]
        return Plan(steps, disjoint=True).lower(graph)


def _as_step(op: Any, seed_op_name: str) -> Step:
    step = Step(
        op.edge_set_name,
        op.sample_size,
        name=f"op {op.op_name}",
        inputs=tuple(SEEDS if name == seed_op_name else f"op {name}" for name in op.input_op_names),
        direction="out",
    )
    strategies = protos.ENUMS["Strategy"]
    if op.strategy == strategies["TOP_K"]:
        return replace(step, strategy="top", weight=WEIGHT)
    if op.strategy == strategies["RANDOM_WEIGHTED"]:
        return replace(step, weight=WEIGHT)
    if op.strategy == strategies["LATEST_K"]:
        return replace(step, strategy="latest")
    return step


def read_sampling_spec(spec: Any, *, storage_options: StorageOptions = None) -> SamplingSpec:
    """A sampler from the path or URL of a `SamplingSpec` text file. It follows outgoing edges."""
    return SamplingSpec(protos.load("SamplingSpec", spec, storage_options))
