"""The adapters for DGL, JAX and TensorFlow on other shapes, each in its own environment.

python -m benchmarks.frameworks [SHAPE ...]
"""

import os
import subprocess
import sys
from functools import partial
from pathlib import Path

import graphfeed as gf
from benchmarks import peers, workloads
from benchmarks.sides.ours import molecule_graph
from benchmarks.sweep import WHOLE, batch_size_of, graph_of, streamed, sweep
from graphfeed.interop.dgl import to_minibatch
from graphfeed.interop.kgcnn import tf_dataset_disjoint_generator

ENVIRONMENTS = {"dgl": {}, "tensorflow": {"TF_USE_LEGACY_KERAS": "1", "KERAS_BACKEND": "jax"}}


def kgcnn_drop_in(shape, _):
    shapes = {"x": (9,), "edge_attr": (3,), "pairs": (None,)}
    inputs = [{"name": name, "shape": each, "dtype": "int64"} for name, each in shapes.items()]
    dicts = workloads.molecule_dicts(shape)
    return tf_dataset_disjoint_generator(dicts, inputs, [0, 1, 1], [None, None, 0])


def adapters(environment, shape):
    """Those that take this shape, as arguments of `streamed`."""
    whole, dense = shape in WHOLE, shape not in ("text", "ragged", "sparse")
    if environment == "dgl":
        if dense:
            yield "to_dgl", {"transform": gf.to_dgl}
        if dense and not whole:
            yield "to_minibatch", {"transform": to_minibatch}
        return
    yield "to_tfgnn", {"transform": gf.to_tfgnn}
    yield "tf_dataset", {"through": gf.tf_dataset}
    yield "keras_dataset", {"through": gf.keras_dataset}
    if dense and shape not in workloads.TYPED:
        yield "to_jraph", {"transform": gf.to_jraph}
    if whole:
        yield "to_kgcnn", {"transform": gf.to_kgcnn}
        yield "kgcnn's loader", {"through": partial(kgcnn_drop_in, shape)}


def calls(environment, shape, _):
    if shape in WHOLE:
        task = gf.GraphTask(molecule_graph(shape), labels="y")
    else:
        graph = graph_of(shape)
        seeds = {next(iter(graph.edges.values())).dst_set: None}
        task = gf.NodeTask(graph, seeds, gf.Neighbors([10, 10]))
    for title, options in [("Loader", {}), *adapters(environment, shape)]:
        yield title, streamed(task, batch_size_of(shape), **options)


if __name__ == "__main__":
    if inside := os.environ.get("GRAPHFEED_FRAMEWORK"):
        sweep(sys.argv[1:], partial(calls, inside), partial(calls, inside))
        sys.exit()
    source = str(Path(__file__).parent.parent / "src")
    for name, own in ENVIRONMENTS.items():
        env = {
            **os.environ,
            **peers.SETTINGS,
            **own,
            "PYTHONPATH": source,
            "GRAPHFEED_FRAMEWORK": name,
        }
        command = [peers.python_of(name), "-m", "benchmarks.frameworks", *sys.argv[1:]]
        subprocess.run(command, env=env, check=True)
