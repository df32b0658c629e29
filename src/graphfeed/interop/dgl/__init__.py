"""DGL and GraphBolt."""

from graphfeed.interop.dgl.convert import Blocks, from_dgl, to_dgl
from graphfeed.interop.dgl.minibatch import CSCFormat, MiniBatch, SampledSubgraph, to_minibatch

__all__ = [
    "Blocks",
    "CSCFormat",
    "MiniBatch",
    "SampledSubgraph",
    "from_dgl",
    "to_dgl",
    "to_minibatch",
]
