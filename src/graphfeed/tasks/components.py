"""Tasks whose examples lie ready as components: whole graphs, and records."""

from abc import abstractmethod
from collections.abc import Iterator

import numpy as np

from graphfeed.arrays.dense import DamagedError, offsets_of
from graphfeed.graph.batch import Batch
from graphfeed.kernels.jit import Array
from graphfeed.ops.pad import Shape
from graphfeed.ops.split import cut
from graphfeed.tasks.task import Streams, Task

RUN_BYTES = 16 << 20  # fetched at once for small batches; one that is kept keeps its run alive


class ComponentsTask(Task):
    """Nothing is drawn, so several small batches can be fetched as one, and cut."""

    example_bytes: float  # on average

    @abstractmethod
    def fetch(self, examples: Array) -> tuple[Batch, Array | None]:
        """These examples end to end; and where each one's components start, unless it has one."""

    def build(self, examples: Array, keys: Streams) -> Batch:
        """These examples, end to end."""
        return self.fetch(examples)[0]

    def run_length(self, batch_size: int) -> int:
        """As many as make up `RUN_BYTES`."""
        return int(RUN_BYTES / (self.example_bytes + 512) // batch_size)

    def build_run(self, steps: list[Array], shape: Shape | None) -> Iterator[Batch] | None:
        """Fetch for several small batches at once, and cut the result."""
        length = self.run_length(max(*map(len, steps), 1))
        if min(length, len(steps)) < 2:
            return None
        runs = (steps[at : at + length] for at in range(0, len(steps), length))
        return (batch for run in runs for batch in self._run(run, shape))

    def _run(self, steps: list[Array], shape: Shape | None) -> Iterator[Batch]:
        try:
            run, firsts = self.fetch(np.concatenate(steps))
        except DamagedError:  # it must surface at its own step
            return (self.fetch(examples)[0] for examples in steps)
        cuts = offsets_of(np.array([len(each) for each in steps]))
        return iter(cut(run, cuts if firsts is None else firsts[cuts], shape))
