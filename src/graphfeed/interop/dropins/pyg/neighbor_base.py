"""What the drop-ins for PyG's `NeighborLoader` and `LinkNeighborLoader` share."""

from collections.abc import Iterable
from typing import Any

from graphfeed.arrays.checks import as_integers
from graphfeed.device.tensors import as_long
from graphfeed.interop.dropins.pyg.attributes import Attributes
from graphfeed.interop.dropins.pyg.base import DropIn
from graphfeed.interop.dropins.pyg.subgraph_types import SubgraphType, as_subgraph_type
from graphfeed.kernels.jit import Array
from graphfeed.sampling.plan import Neighbors


class NeighborDropIn(DropIn):
    """A loader that samples neighbors by PyG's options, and gathers the data's attributes."""

    data: Any
    num_neighbors: Any
    replace: Any
    subgraph_type: Any
    disjoint: Any
    temporal_strategy: Any
    time_attr: Any
    weight_attr: Any
    transform_sampler_output: Any
    is_sorted: Any
    neighbor_sampler: Any
    directed: Any
    input_id: Any

    _unsupported: tuple[str, ...] = ("transform_sampler_output", "neighbor_sampler")
    _skips_sampler_output = True

    # These are set with the task. Threads read them, and not the options, which a user may change.
    _attributes: Attributes
    _subgraph_type: SubgraphType
    _disjoint: bool
    _input_ids: Array | None

    def _make_sampler(self, seed_sets: list[str]) -> Neighbors:
        """The sampler for the options as they are now."""
        self._subgraph_type = as_subgraph_type(self.subgraph_type)
        sampler = self._attributes.sampler(seed_sets, self)
        self._disjoint = sampler.disjoint
        return sampler

    def _checked_input_ids(self, count: int) -> Array | None:
        """The user's own numbers for the inputs, if there are any."""
        if self.input_id is None:
            return None
        ids = as_integers(self.input_id, "input_id")
        if len(ids) != count:
            raise ValueError(
                f"input_id has {len(ids):,} entries for {count:,} inputs; give one each"
            )
        return ids

    def _input_id_of(self, examples: Array) -> Any:
        """A batch's `input_id`."""
        return as_long(examples if self._input_ids is None else self._input_ids[examples])

    def _read_in_place(self) -> Iterable[Any]:
        return self._attributes.read_in_place

    def _take_over_replaced(self) -> list[tuple[Any, Any]]:
        return self._attributes.take_over_replaced(self.data)
