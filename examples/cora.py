"""Read Cora, with the Planetoid split, from the text files that the GMNN repository ships."""

from pathlib import Path

import numpy as np

import graphfeed as gf

NODES, WORDS = 2708, 1433


def read_cora(folder):
    """The graph, with features `x` and labels `y`, and the ids of each split."""
    folder = Path(folder)
    x = np.zeros((NODES, WORDS), np.float32)
    for line in (folder / "feature.txt").read_text().splitlines():
        node, *words = line.split()
        x[int(node), [int(word.split(":")[0]) for word in words]] = 1 / len(words)
    y = np.full(NODES, -1)
    labelled, classes = np.loadtxt(folder / "label.txt", int).T
    y[labelled] = classes
    src, dst, _ = np.loadtxt(folder / "net.txt", int).T
    splits = {name: np.loadtxt(folder / f"{name}.txt", int) for name in ("train", "dev", "test")}
    return gf.Graph.from_edges(src, dst, node_data={"x": x, "y": y}), splits
