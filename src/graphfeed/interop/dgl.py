"""DGL and GraphBolt."""

from graphfeed.interop.adapters.dgl.convert import Blocks, from_dgl, to_dgl
from graphfeed.interop.adapters.dgl.minibatch import CSCFormat, MiniBatch, SampledSubgraph
from graphfeed.interop.adapters.dgl.to_minibatch import to_minibatch

__all__ = [
    "Blocks",
    "CSCFormat",
    "MiniBatch",
    "SampledSubgraph",
    "from_dgl",
    "to_dgl",
    "to_minibatch",
]
