"""tf.data. Its batches are left unmerged, which saves it shifting the indices."""

import os

os.environ["TF_USE_LEGACY_KERAS"] = "1"

import tensorflow as tf
import tensorflow_gnn as tfgnn

from benchmarks.records import RECORDS_A_BATCH, folder_of


def read_tfgnn(workload, size, parallel, readers):
    schema = tfgnn.read_schema(str(folder_of(size) / "graph_schema.pbtxt"))
    spec = tfgnn.create_graph_spec_from_schema_pb(schema)
    records = tf.data.TFRecordDataset(str(folder_of(size) / "records")).repeat()

    def parse(serialized):
        graph = tfgnn.parse_example(spec, serialized, validate=False)
        ends = graph.edge_sets["edge"].adjacency
        return graph.node_sets["node"]["x"].values, ends.source.values, ends.target.values

    batches = records.batch(RECORDS_A_BATCH).map(parse, tf.data.AUTOTUNE if parallel else None)
    if readers > 1:  # a shard for each thread, here the same file
        own = batches
        batches = tf.data.Dataset.range(readers).interleave(
            lambda _: own, readers, num_parallel_calls=readers, deterministic=False
        )
    for x, source, _ in batches.prefetch(tf.data.AUTOTUNE):
        yield {"nodes": len(x), "edges": len(source)}
