"""TensorFlow GNN."""

from graphfeed.interop.adapters.tfgnn import from_tfgnn, to_tfgnn
from graphfeed.interop.dropins.tfgnn import encode_subgraph_to_example

__all__ = ["encode_subgraph_to_example", "from_tfgnn", "to_tfgnn"]
