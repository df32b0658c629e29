"""The adapters for DGL, JAX and TensorFlow. Each runs in its peer's environment.

Only that environment has the framework, so each call imports it for itself.
"""

from dataclasses import replace
from functools import partial

import numpy as np

import graphfeed as gf
from benchmarks.sweep.jobs import Job, bytes_of, call, drain, on_batch, one_pass
from benchmarks.sweep.shapes import DENSE, GRAPHS, PLAIN, STRUCTURES, TIMED, TYPED, WHOLE

in_dgl = partial(call, environment="dgl")
in_tensorflow = partial(call, environment="tensorflow")


def dgl_constructors(graph):
    """A function that makes this block or graph again, from its ready tensors."""
    import dgl

    if graph.is_block:
        edges = {}
        for triple in graph.canonical_etypes:
            indptr, indices, edge_ids = graph.adj_tensors("csc", triple)
            edges[triple] = "csc", (indptr, indices, edge_ids[:0])
        sources = {name: graph.num_src_nodes(name) for name in graph.srctypes}
        targets = {name: graph.num_dst_nodes(name) for name in graph.dsttypes}
        make = partial(dgl.create_block, edges, sources, targets, node_count_check=False)
        views = {"srcnodes": graph.srctypes, "dstnodes": graph.dsttypes}
    else:
        edges = {triple: graph.edges(etype=triple) for triple in graph.canonical_etypes}
        make = partial(dgl.heterograph, edges, {n: graph.num_nodes(n) for n in graph.ntypes})
        views = {"nodes": graph.ntypes}
    views["edges"] = graph.canonical_etypes
    features = {
        (view, name): dict(getattr(graph, view)[name].data)
        for view, names in views.items()
        for name in names
        if getattr(graph, view)[name].data
    }

    def construct():
        made = make()
        for (view, name), tensors in features.items():
            getattr(made, view)[name].data.update(tensors)

    return construct


@in_dgl("to_dgl", STRUCTURES + DENSE + WHOLE)
def to_dgl(inputs):
    made = gf.to_dgl(inputs.batch())
    steps = [dgl_constructors(graph) for graph in (made if isinstance(made, list) else [made])]
    return replace(on_batch(inputs, gf.to_dgl), constructors=lambda: [step() for step in steps])


@in_dgl("dgl.to_minibatch", STRUCTURES + DENSE)
def to_minibatch(inputs):
    from graphfeed.interop.dgl import to_minibatch

    return on_batch(inputs, to_minibatch)


@in_dgl("from_dgl", PLAIN + TYPED + DENSE + WHOLE)
def from_dgl(inputs):
    return Job(partial(gf.from_dgl, gf.to_dgl(inputs.graph)), bytes_of(inputs.graph))


def tfgnn_constructors(tensor):
    """A function that makes this `GraphTensor` again, from ready arrays."""
    import tensorflow as tf
    import tensorflow_gnn as tfgnn

    def arrays_of(piece):
        arrays = {"sizes": piece.sizes, "features": dict(piece.features)}
        if isinstance(piece, tfgnn.EdgeSet):
            arrays["ends"] = piece.adjacency.source, piece.adjacency.target
        # A ragged tensor stays as it is.
        return tf.nest.map_structure(lambda t: t.numpy() if isinstance(t, tf.Tensor) else t, arrays)

    def tensor_of(value):
        return tf.constant(value) if isinstance(value, np.ndarray) else value

    def fields(arrays):
        features = {name: tensor_of(value) for name, value in arrays["features"].items()}
        return {"sizes": tensor_of(arrays["sizes"]), "features": features}

    nodes = {name: arrays_of(piece) for name, piece in tensor.node_sets.items()}
    edges = {name: arrays_of(piece) for name, piece in tensor.edge_sets.items()}
    context = arrays_of(tensor.context)
    ends = {
        name: (piece.adjacency.source_name, piece.adjacency.target_name)
        for name, piece in tensor.edge_sets.items()
    }

    def construct():
        node_sets = {name: tfgnn.NodeSet.from_fields(**fields(nodes[name])) for name in nodes}
        edge_sets = {}
        for name, arrays in edges.items():
            source, target = zip(ends[name], map(tensor_of, arrays["ends"]), strict=True)
            adjacency = tfgnn.Adjacency.from_indices(source, target)
            edge_sets[name] = tfgnn.EdgeSet.from_fields(**fields(arrays), adjacency=adjacency)
        whole = tfgnn.Context.from_fields(**fields(context))
        return tfgnn.GraphTensor.from_pieces(whole, node_sets, edge_sets)

    return construct


@in_tensorflow("to_tfgnn", GRAPHS + WHOLE)
def to_tfgnn(inputs):
    constructors = tfgnn_constructors(gf.to_tfgnn(inputs.batch()))
    return replace(on_batch(inputs, gf.to_tfgnn), constructors=constructors)


@in_tensorflow("from_tfgnn", GRAPHS + WHOLE)
def from_tfgnn(inputs):
    return Job(partial(gf.from_tfgnn, gf.to_tfgnn(inputs.graph)), bytes_of(inputs.graph))


@in_tensorflow("to_jax", GRAPHS + WHOLE)
def to_jax(inputs):
    import jax

    ready = jax.device_get(gf.to_jax(inputs.batch()))
    job = on_batch(inputs, lambda batch: jax.block_until_ready(gf.to_jax(batch)))
    return replace(job, constructors=lambda: jax.block_until_ready(jax.device_put(ready)))


@in_tensorflow("to_jraph", PLAIN + TIMED + DENSE + WHOLE)
def to_jraph(inputs):
    return on_batch(inputs, gf.to_jraph)


@in_tensorflow("from_jraph", PLAIN + DENSE + WHOLE)
def from_jraph(inputs):
    return Job(partial(gf.from_jraph, gf.to_jraph(inputs.graph)), bytes_of(inputs.graph))


def generator_of(dataset):
    """A pass over TensorFlow's own dataset of the same elements, ready made."""
    import tensorflow as tf

    ready = list(dataset.as_numpy_iterator())
    own = tf.data.Dataset.from_generator(lambda: ready, output_signature=dataset.element_spec)
    return partial(drain, own)


@in_tensorflow("tf_dataset", GRAPHS + WHOLE)
def tf_dataset(inputs):
    dataset = gf.tf_dataset(gf.Loader(inputs.task, inputs.batch_size))
    return replace(one_pass(inputs, dataset), constructors=generator_of(dataset))


@in_tensorflow("keras_dataset", GRAPHS + WHOLE)
def keras_dataset(inputs):
    return one_pass(inputs, gf.keras_dataset(gf.Loader(inputs.task, inputs.batch_size)))


@in_tensorflow("kgcnn.tf_dataset_disjoint_generator", WHOLE)
def kgcnn_loader(inputs):
    from graphfeed.interop.kgcnn import tf_dataset_disjoint_generator

    shapes = {"x": (9,), "edge_attr": (3,), "pairs": (None,)}
    fields = [{"name": name, "shape": shape, "dtype": "int64"} for name, shape in shapes.items()]
    dicts = [inputs.dicts[seed] for seed in inputs.seeds]
    dataset = tf_dataset_disjoint_generator(
        dicts, fields, [0, 1, 1], [None, None, 0], batch_size=inputs.batch_size
    )
    return replace(one_pass(inputs, dataset), constructors=generator_of(dataset))
