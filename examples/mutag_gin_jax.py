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


def logits(weights, batch):
    """One for each seed. `batch` is what `gf.to_jax` gives."""
    h = jax.nn.one_hot(batch["node.node_label"], ATOMS)
    for at, (matrix, bias) in enumerate(weights[:-1]):
        if at % 2 == 0:
            h += jax.ops.segment_sum(h[batch["edge.src"]], batch["edge.dst"], len(h))
        h = jax.nn.relu(h @ matrix + bias)
    sums = jax.ops.segment_sum(h, batch["node.component"], len(batch["node.sizes"]))
    matrix, bias = weights[-1]
    return (sums[batch["seed.graph"]] @ matrix / 10 + bias)[:, 0]


def loss(weights, batch):
    """Labels are 1 and -1, and the mask leaves padding out."""
    losses = jax.nn.softplus(-batch["seed.label"] * logits(weights, batch))
    return jnp.sum(losses, where=batch["seed.mask"])  # a mean would overrate a small batch


@jax.jit
def train_step(step, state, batch):
    return update(step, jax.grad(loss)(weights_of(state), batch), state)


@jax.jit
def hits(state, batch):
    right = jnp.sign(logits(weights_of(state), batch)) == batch["seed.label"]
    return jnp.sum(right, where=batch["seed.mask"])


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
        return gf.Loader(task, 40, shuffle=shuffle, pad=budget, transform=gf.to_jax)

    scores = []
    for fold in range(args.folds):
        state, train = start(initial_weights(jax.random.key(fold))), loader(folds != fold, True)
        for step, batch in enumerate(each for _ in range(args.epochs) for each in train):
            state = train_step(step, state, batch)
        right = sum(hits(state, batch) for batch in loader(folds == fold, False))
        scores.append(100 * right / (folds == fold).sum())
    print(f"accuracy {np.mean(scores):.1f} +- {np.std(scores):.1f}% after the last epoch")
    print("published for GIN: 89.4 +- 5.6%; the majority class: 66.5%")


if __name__ == "__main__":
    main()
