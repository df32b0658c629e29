"""graphfeed turns graphs into mini-batches for graph neural networks, in any framework."""

from graphfeed.graph.arrays import DamagedError
from graphfeed.graph.batch import Batch, Block
from graphfeed.graph.columns import Column
from graphfeed.graph.graph import Graph
from graphfeed.graph.ragged import Ragged, Sparse
from graphfeed.graph.sets import EdgeSet, NodeSet
from graphfeed.interop.pyg import from_pyg, to_pyg
from graphfeed.loading.loader import Loader
from graphfeed.loading.node_task import NodeTask
from graphfeed.loading.task import Task
from graphfeed.sampling.compact import unique_and_compact, unique_and_compact_node_pairs
from graphfeed.sampling.plan import Neighbors, Plan, Step
from graphfeed.store.read import open_store as open

__version__ = "0.1.0"
__all__ = [
    "Batch",
    "Block",
    "Column",
    "DamagedError",
    "EdgeSet",
    "Graph",
    "Loader",
    "Neighbors",
    "NodeSet",
    "NodeTask",
    "Plan",
    "Ragged",
    "Sparse",
    "Step",
    "Task",
    "from_pyg",
    "open",
    "to_pyg",
    "unique_and_compact",
    "unique_and_compact_node_pairs",
]
