"""Train GIN in Keras 3, on any backend, on ogbg-molbace with its scaffold split.

KERAS_BACKEND=jax python examples/molbace_keras.py path/to/ogbg_molbace
"""

import argparse

import keras
import numpy as np
from keras import layers, ops

import graphfeed as gf

WIDTH, LAYERS, MOST_VALUES = 64, 4, 128


class Categories(layers.Layer):
    """The sum of an embedding for each column of integers."""

    def build(self, shape):
        self.starts = np.arange(shape[1], dtype=np.int32) * MOST_VALUES
        self.table = self.add_weight((shape[1] * MOST_VALUES, WIDTH), "random_uniform")

    def call(self, values):
        return ops.sum(ops.take(self.table, ops.cast(values, "int32") + self.starts, axis=0), 1)


class GIN(keras.Model):
    """It reads the arrays of `gf.to_dict`. Layer norm keeps padding rows from mattering."""

    def __init__(self):
        super().__init__()
        self.atoms, self.bonds, self.head = Categories(), Categories(), layers.Dense(1, "sigmoid")
        self.rounds = [
            keras.Sequential(
                [
                    layers.Dense(2 * WIDTH, "relu"),
                    layers.Dense(WIDTH),
                    layers.LayerNormalization(),
                    layers.Dropout(0.1),
                ]
            )
            for _ in range(LAYERS)
        ]

    def call(self, batch):
        h, bonds = self.atoms(batch["node.feat"]), self.bonds(batch["edge.feat"])
        for update in self.rounds:
            messages = ops.relu(ops.take(h, batch["edge.src"], axis=0) + bonds)
            h = h + update(h + ops.segment_sum(messages, batch["edge.dst"], h.shape[0]))
        sizes = ops.cast(ops.maximum(batch["node.sizes"], 1), "float32")[:, None]
        means = ops.segment_sum(h, batch["node.component"], sizes.shape[0]) / sizes
        return self.head(ops.take(means, batch["seed.graph"], axis=0))[:, 0]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("--epochs", type=int, default=40)
    args = parser.parse_args()
    keras.utils.set_random_seed(0)

    graph = gf.read_ogb(args.folder, undirected=True)

    def dataset(part, shuffle=False):
        task = gf.GraphTask(graph, graph.context[f"{part}_mask"], labels="label", columns=["feat"])
        budget = gf.Budget(nodes=1100, edges=2380)
        return gf.keras_dataset(gf.Loader(task, 48, shuffle=shuffle, pad=budget))

    model = GIN()

    def by_graph(labels, scores):
        return keras.losses.binary_crossentropy(labels[:, None], scores[:, None])

    auc = keras.metrics.AUC(2000, name="auc")
    model.compile(keras.optimizers.Adam(0.001), by_graph, weighted_metrics=[auc])
    model.fit(dataset("train", shuffle=True), epochs=args.epochs, verbose=0)
    for part in ("valid", "test"):
        score = model.evaluate(dataset(part), verbose=0, return_dict=True)["auc"]
        print(f"{part} ROC-AUC {100 * score:.2f}")
    print("published on test: GIN 72.97 +- 4.00, GCN 79.15 +- 1.44")


if __name__ == "__main__":
    main()
