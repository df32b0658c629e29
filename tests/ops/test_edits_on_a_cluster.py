import pickle

import numpy as np
from clusters import local_cluster
from helpers import contents, digest

import graphfeed as gf


def test_a_cluster_graph_is_cut_and_edited_as_its_store_is(tmp_path):
    rng = np.random.default_rng(0)
    nodes = gf.NodeSet(50, {"x": rng.random((50, 3))}, keys=[f"n{row}" for row in range(50)])
    src, dst = rng.integers(0, 50, (2, 400))
    edges = gf.EdgeSet("node", src, "node", dst, {"w": rng.random(400)}, reverse="back")
    gf.Graph({"node": nodes}, {"edge": edges}).save(tmp_path / "g.gf")
    edits = [
        lambda graph: graph.subgraph(np.arange(40, 0, -2)),
        lambda graph: graph.with_columns({"node": {"y": np.arange(50)}, "context": {"c": [1]}}),
        lambda graph: graph.with_columns({"back": {"v": np.arange(400)}}),
        lambda graph: graph.filter_edges(src < dst),
        lambda graph: graph.with_edges({"new": gf.EdgeSet("node", [3], "node", [0])}),
    ]

    def results(graph):
        batch = gf.NodeTask(graph, None, gf.Neighbors([3, 3])).take([0, 1])
        return contents(graph), digest([batch])

    with local_cluster(2) as client:
        served = gf.open(tmp_path / "g.gf", client=client)
        for edit in edits:
            expected = results(edit(gf.open(tmp_path / "g.gf")))
            assert results(edit(served)) == expected
            assert results(pickle.loads(pickle.dumps(edit(served)))) == expected
        assert edits[1](served).backend is served.backend
        for edit in edits[1:]:  # node columns still come from the workers
            assert edit(served).node.column("x").home is served.node.column("x").home
