"""PyTorch Geometric."""

from graphfeed.interop.pyg.export import to_pyg
from graphfeed.interop.pyg.ingest import from_pyg

__all__ = ["from_pyg", "to_pyg"]
