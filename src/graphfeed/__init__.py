"""graphfeed turns graphs into mini-batches for graph neural networks, in any framework."""

from graphfeed.arrays.columns import Column
from graphfeed.arrays.dense import DamagedError
from graphfeed.arrays.ragged import Ragged, Sparse
from graphfeed.device.cache import cache_on_device
from graphfeed.features.distances import distance_labels
from graphfeed.features.encoder import Encoder
from graphfeed.features.radius import radius_edges
from graphfeed.features.triplets import triplets
from graphfeed.graph.batch import Batch
from graphfeed.graph.blocks import Block
from graphfeed.graph.edges import EdgeSet
from graphfeed.graph.graph import Graph
from graphfeed.graph.nodes import NodeSet
from graphfeed.graph.seeds import Seeds
from graphfeed.interop.adapters.ase import from_ase
from graphfeed.interop.adapters.dense import to_dense
from graphfeed.interop.adapters.dicts import from_dicts, to_dict
from graphfeed.interop.adapters.jax import to_jax
from graphfeed.interop.adapters.jraph import from_jraph, to_jraph
from graphfeed.interop.adapters.keras import keras_dataset, tf_dataset
from graphfeed.interop.adapters.kgcnn import to_kgcnn
from graphfeed.interop.adapters.pyg.export import to_pyg
from graphfeed.interop.adapters.pyg.ingest import from_pyg
from graphfeed.interop.adapters.scientific import from_networkx, from_scipy
from graphfeed.interop.adapters.tfgnn import from_tfgnn, to_tfgnn
from graphfeed.interop.adapters.tree import to_tree
from graphfeed.interop.dgl import from_dgl, to_dgl
from graphfeed.loading.budget import Budget
from graphfeed.loading.inference import infer_layer
from graphfeed.loading.loader import Loader
from graphfeed.loading.random_walks import random_walks
from graphfeed.loading.visit_weights import visit_weights
from graphfeed.ops.compact import unique_and_compact, unique_and_compact_node_pairs
from graphfeed.records.agl.read import read_agl
from graphfeed.records.agl.seed_table import agl_task
from graphfeed.records.agl.tables import read_agl_tables
from graphfeed.records.agl.write import write_agl
from graphfeed.records.tfgnn.read import read_tfgnn
from graphfeed.records.tfgnn.sampling_spec import read_sampling_spec
from graphfeed.records.tfgnn.unigraph import read_unigraph
from graphfeed.records.tfgnn.write import write_tfgnn
from graphfeed.sampling.pagerank import PageRank
from graphfeed.sampling.plan import Labor, Neighbors, Plan
from graphfeed.sampling.sampler import Sample, Sampler
from graphfeed.sampling.steps import Step
from graphfeed.sampling.visible import VisibleGraph
from graphfeed.sampling.walks import Walks
from graphfeed.store.read import open_store as open
from graphfeed.tables.build import from_tables
from graphfeed.tables.databases.build import from_database
from graphfeed.tables.field_spec import Field
from graphfeed.tables.layouts.edge_lists import read_matrix_market, read_snap
from graphfeed.tables.layouts.graphbolt import read_graphbolt
from graphfeed.tables.layouts.ogb import read_ogb
from graphfeed.tables.layouts.ogb_splits import read_ogb_links
from graphfeed.tables.layouts.tu import read_tu
from graphfeed.tables.specs import DroppedEdgesWarning, EdgeTable, NodeTable, Table
from graphfeed.tasks.clusters import ClusterTask
from graphfeed.tasks.graphs import GraphTask
from graphfeed.tasks.groups import GroupTask
from graphfeed.tasks.links import LinkTask
from graphfeed.tasks.negative_options import Negatives
from graphfeed.tasks.nodes import NodeTask
from graphfeed.tasks.splits import split_links
from graphfeed.tasks.task import Task
from graphfeed.tasks.walks import WalkTask

__version__ = "0.1.0"
__all__ = [
    "Batch",
    "Block",
    "Budget",
    "ClusterTask",
    "Column",
    "DamagedError",
    "DroppedEdgesWarning",
    "EdgeSet",
    "EdgeTable",
    "Encoder",
    "Field",
    "Graph",
    "GraphTask",
    "GroupTask",
    "Labor",
    "LinkTask",
    "Loader",
    "Negatives",
    "Neighbors",
    "NodeSet",
    "NodeTable",
    "NodeTask",
    "PageRank",
    "Plan",
    "Ragged",
    "Sample",
    "Sampler",
    "Seeds",
    "Sparse",
    "Step",
    "Table",
    "Task",
    "VisibleGraph",
    "WalkTask",
    "Walks",
    "agl_task",
    "cache_on_device",
    "distance_labels",
    "from_ase",
    "from_database",
    "from_dgl",
    "from_dicts",
    "from_jraph",
    "from_networkx",
    "from_pyg",
    "from_scipy",
    "from_tables",
    "from_tfgnn",
    "infer_layer",
    "keras_dataset",
    "open",
    "radius_edges",
    "random_walks",
    "read_agl",
    "read_agl_tables",
    "read_graphbolt",
    "read_matrix_market",
    "read_ogb",
    "read_ogb_links",
    "read_sampling_spec",
    "read_snap",
    "read_tfgnn",
    "read_tu",
    "read_unigraph",
    "split_links",
    "tf_dataset",
    "to_dense",
    "to_dgl",
    "to_dict",
    "to_jax",
    "to_jraph",
    "to_kgcnn",
    "to_pyg",
    "to_tfgnn",
    "to_tree",
    "triplets",
    "unique_and_compact",
    "unique_and_compact_node_pairs",
    "visit_weights",
    "write_agl",
    "write_tfgnn",
]
