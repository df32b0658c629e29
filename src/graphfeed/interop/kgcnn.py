"""kgcnn."""

from graphfeed.interop.adapters.kgcnn import KgcnnBatch, to_kgcnn
from graphfeed.interop.dropins.kgcnn import tf_dataset_disjoint_generator

__all__ = ["KgcnnBatch", "tf_dataset_disjoint_generator", "to_kgcnn"]
