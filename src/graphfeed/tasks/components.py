"""Tasks whose examples lie ready as components: whole graphs, and records."""

from abc import abstractmethod
from collections.abc import Iterator

import numpy as np

from graphfeed.arrays.dense import DamagedError, offsets_of
from graphfeed.graph.batch import Batch
from graphfeed.kernels.jit import Array
from graphfeed.ops.shapes import Shape
from graphfeed.ops.split import split
from graphfeed.tasks.streams import Streams
from graphfeed.tasks.task import BuiltInTask

RUN_BYTES = 16 << 20  # fetched at once for small batches; one that is kept keeps its run alive
EXAMPLE_OVERHEAD = 512  # bytes, for its ends, ids and offsets


class ComponentsTask(BuiltInTask):
    """Nothing is drawn, so several small batches can be fetched as one, and split."""

    example_bytes: float  # on average

    @abstractmethod
    def fetch(self, examples: Array) -> tuple[Batch, Array | None]:
        """These examples end to end; and where each one's components start, unless it has one."""

    def _build(self, examples: Array, streams: Streams) -> Batch:
        return self.fetch(examples)[0]

    def run_length(self, batch_size: int) -> int:
        """As many as make up `RUN_BYTES`. A user's `build` must see each batch, so then one."""
        if self.runs_users_build:
            return 1
        return int(RUN_BYTES / (self.example_bytes + EXAMPLE_OVERHEAD) // batch_size)

    def build_run(
        self, steps: list[Array], streams: Streams, shape: Shape | None
    ) -> Iterator[Batch] | None:
        """Fetch for several small batches at once, and split the result."""
        length = self.run_length(max(*map(len, steps), 1))
        if min(length, len(steps)) < 2:
            return None
        runs = (steps[start : start + length] for start in range(0, len(steps), length))
        return (batch for run in runs for batch in self._split_run(run, shape))

    def _split_run(self, steps: list[Array], shape: Shape | None) -> Iterator[Batch]:
        try:
            run, first_components = self.fetch(np.concatenate(steps))
        except DamagedError:  # it must surface at its own step
            return (self.fetch(examples)[0] for examples in steps)
        cuts = offsets_of(np.array([len(examples) for examples in steps]))
        return split(run, cuts if first_components is None else first_components[cuts], shape)
