"""TF-GNN's formats: `tf.Example` records, and the unigraph tables that its sampler reads."""
