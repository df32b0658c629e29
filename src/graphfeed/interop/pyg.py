"""PyTorch Geometric."""

from graphfeed.interop.adapters.pyg.export import to_pyg
from graphfeed.interop.adapters.pyg.ingest import from_pyg
from graphfeed.interop.dropins.pyg.graphs import DataLoader
from graphfeed.interop.dropins.pyg.links import LinkNeighborLoader
from graphfeed.interop.dropins.pyg.nodes import NeighborLoader

__all__ = ["DataLoader", "LinkNeighborLoader", "NeighborLoader", "from_pyg", "to_pyg"]
