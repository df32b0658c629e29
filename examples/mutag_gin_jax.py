"""Train GIN in JAX on MUTAG, with static shapes.

python examples/mutag_gin_jax.py path/to/MUTAG
"""

import argparse
from itertools import pairwise

import jax
import jax.numpy as jnp
import numpy as np
from jax.example_libraries.optimizers import adam

import graphfeed as gf

ATOMS, WIDTH, LAYERS = 7, 32, 3
start, update, weights_of = adam(lambda step: 0.01 * 0.5 ** (step / 125))


def initial_weights(key):
    sizes = [ATOMS] + [WIDTH] * 2 * LAYERS + [1]
    keys = jax.random.split(key, len(sizes) - 1)
    return [
        (jax.random.normal(key, shape) / np.sqrt(shape[0]), jnp.zeros(shape[1]))
        for key, shape in zip(keys, pairwise(sizes), strict=True)
    ]


def logits(weights, graphs):
    h = jax.nn.one_hot(graphs.nodes["node_label"], ATOMS)
    for at, (matrix, bias) in enumerate(weights[:-1]):
        if at % 2 == 0:
            h += jax.ops.segment_sum(h[graphs.senders], graphs.receivers, len(h))
        h = jax.nn.relu(h @ matrix + bias)
    count = len(graphs.n_node)
    homes = jnp.repeat(jnp.arange(count), graphs.n_node, total_repeat_length=len(h))
    matrix, bias = weights[-1]
    return (jax.ops.segment_sum(h, homes, count) @ matrix / 10 + bias)[:, 0]


def loss(weights, graphs):
    """Labels are 1 and -1, and the mask leaves padding out."""
    losses = jax.nn.softplus(-graphs.globals["label"] * logits(weights, graphs))
    return jnp.sum(losses, where=graphs.globals["mask"])  # a mean would overrate a small batch


@jax.jit
def train_step(step, state, graphs):
    return update(step, jax.grad(loss)(weights_of(state), graphs), state)


@jax.jit
def hits(state, graphs):
    right = jnp.sign(logits(weights_of(state), graphs)) == graphs.globals["label"]
    return jnp.sum(right, where=graphs.globals["mask"])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("--folds", type=int, default=10)
    parser.add_argument("--epochs", type=int, default=100)
    args = parser.parse_args()

    graph = gf.read_tu(args.folder)
    folds = np.random.default_rng(0).permutation(graph.num_components) % args.folds
    budget = gf.Budget(nodes=600, edges=1320)  # one shape, and so one compilation, for every fold

    def loader(ids, shuffle):
        task = gf.GraphTask(graph, ids, labels="label")
        return gf.Loader(task, 40, shuffle=shuffle, pad=budget, transform=gf.to_jraph)

    scores = []
    for fold in range(args.folds):
        state, train = start(initial_weights(jax.random.key(fold))), loader(folds != fold, True)
        for step, graphs in enumerate(each for _ in range(args.epochs) for each in train):
            state = train_step(step, state, graphs)
        right = sum(hits(state, graphs) for graphs in loader(folds == fold, False))
        scores.append(100 * right / (folds == fold).sum())
    print(f"accuracy {np.mean(scores):.1f} +- {np.std(scores):.1f}% after the last epoch")
    print("published for GIN: 89.4 +- 5.6%; the majority class: 66.5%")


if __name__ == "__main__":
    main()
