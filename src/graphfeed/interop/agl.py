"""Ant Graph Learning."""

from graphfeed.interop.dropins.agl import (
    AGLDenseColumn,
    AGLDType,
    AGLMultiDenseColumn,
    AGLRowColumn,
    DenseFeatureSpec,
    EdgeSpec,
    MultiGraphFeatureCollate,
    NodeSpec,
    SparseKSpec,
    SparseKVSpec,
    TorchEdgeIndex,
    TorchEgoBatchData,
    TorchFeatures,
    TorchSparseFeature,
    TorchSubGraphBatchData,
)

__all__ = [
    "AGLDType",
    "AGLDenseColumn",
    "AGLMultiDenseColumn",
    "AGLRowColumn",
    "DenseFeatureSpec",
    "EdgeSpec",
    "MultiGraphFeatureCollate",
    "NodeSpec",
    "SparseKSpec",
    "SparseKVSpec",
    "TorchEdgeIndex",
    "TorchEgoBatchData",
    "TorchFeatures",
    "TorchSparseFeature",
    "TorchSubGraphBatchData",
]
