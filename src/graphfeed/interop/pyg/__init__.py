"""PyTorch Geometric."""

from graphfeed.interop.pyg.collate import DataLoader
from graphfeed.interop.pyg.export import to_pyg
from graphfeed.interop.pyg.ingest import from_pyg
from graphfeed.interop.pyg.loaders import LinkNeighborLoader, NeighborLoader

__all__ = ["DataLoader", "LinkNeighborLoader", "NeighborLoader", "from_pyg", "to_pyg"]
