"""The public names and commands that the sweep does not time, and why."""

LEFT_OUT = {
    "It does no work in proportion to an input.": """
        DamagedError DroppedEdgesWarning read_sampling_spec Loader.set_epoch Batch.rng
        agl.AGLDType agl.DenseFeatureSpec agl.EdgeSpec agl.NodeSpec agl.SparseKSpec agl.SparseKVSpec
    """,
    "It holds what a timed call returns.": """
        Column dgl.Blocks dgl.CSCFormat dgl.MiniBatch dgl.SampledSubgraph kgcnn.KgcnnBatch
        agl.TorchDenseFeature agl.TorchEdgeIndex agl.TorchEgoBatchData agl.TorchFeature
        agl.TorchFeatures agl.TorchSparseFeature agl.TorchSubGraphBatchData
    """,
    "It parses one label a record, beside the record's whole subgraph.": """
        agl.AGLColumn agl.AGLDenseColumn agl.AGLMultiDenseColumn agl.AGLRowColumn
    """,
    "Its time is that of METIS.": "pyg.ClusterData",
}

COMMANDS_LEFT_OUT = {
    "graphfeed bench": "It runs for as many seconds as it is asked to.",
    "graphfeed cache": "It lists a folder.",
    "graphfeed demo": "It takes no input, and makes only calls that are timed.",
}
