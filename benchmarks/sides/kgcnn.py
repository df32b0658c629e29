"""kgcnn's generator, taken bare: the tf.data around it would only slow it."""

from unittest import mock

from kgcnn.io import loader

from benchmarks.measure import read
from benchmarks.workloads import molecule_dicts


def molecules(workload, batch_size, pad=None):
    shapes = {"x": (9,), "edge_attr": (3,), "pairs": (None,), "count_nodes": (), "count_edges": ()}
    inputs = [{"name": name, "shape": shape, "dtype": "int64"} for name, shape in shapes.items()]
    inputs.append({"name": "y", "shape": (1,), "dtype": "float32"})
    options = {
        "pos_count": [3, 4],
        "batch_size": batch_size,
        "padded_disjoint": bool(pad),
        "epochs": 20,
    }
    with mock.patch.object(loader.tf.data.Dataset, "from_generator", lambda bare, **_: bare):
        generate = loader.tf_dataset_disjoint_generator(
            molecule_dicts(workload), inputs, [0, 1, 1], [None, None, 0], **options
        )
    while True:
        for x, edge_attr, pairs, nodes, edges, y in generate():
            read(x, edge_attr, pairs, y)
            counts = {"graphs": len(y), "nodes": len(x), "edges": len(edge_attr)}
            if pad:
                real = {
                    "graphs": len(y) - 1,
                    "nodes": len(x) - int(nodes[0]),
                    "edges": len(edge_attr) - int(edges[0]),
                }
                counts = {**real, "node_slots": len(x), "edge_slots": len(edge_attr)}
            yield counts
