"""The tables that TF-GNN's and AGL's samplers read: their keys, and the command's options."""

import numpy as np
import pytest
from typer.testing import CliRunner

import graphfeed as gf
from graphfeed.cli.main import app

SCHEMA = """
node_sets { key: "node" value { metadata { filename: "nodes.csv" } } }
edge_sets { key: "edge" value { source: "node" target: "node" metadata { filename: "e.csv" } } }
"""
HOP = 'sampling_ops { op_name: "h" input_op_names: "s" edge_set_name: "edge" sample_size: 9 }'
NODE_SEEDS = 'seed_op { op_name: "s" node_set_name: "node" }'
LINK_SEEDS = 'symmetric_link_seed_op { op_name: "s" }'


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def write(**texts):
        for name, text in texts.items():
            (tmp_path / name.replace("_", ".")).write_text(text)

    return write


def sample(arguments):
    result = CliRunner().invoke(app, ["sample", *arguments.split(), "-o", "out/r"])
    if result.exception:
        raise result.exception
    records = gf.read_tfgnn("out/r")
    return records.take(range(len(records)))


@pytest.mark.parametrize("key", ["NULL", "\\N", "NA"])
def test_a_unigraph_has_no_null_key(files, key):
    files(
        g_pbtxt=SCHEMA,
        spec=NODE_SEEDS + HOP,
        nodes_csv=f"id\n1\n{key}\n",
        e_csv=f"source,target\n{key},1\n",
        seeds_csv=f"id\n{key}\n",
    )
    batch = sample("g.pbtxt --spec spec --seeds seeds.csv")
    assert batch.node.keys.tolist() == [key, "1"]
    assert batch.edge.size == 1


@pytest.mark.parametrize("key", ["NULL", "\\N", "NA"])
@pytest.mark.parametrize("nodes", ["nodes.csv", None])
def test_agls_tables_have_no_null_key(files, key, nodes):
    files(
        nodes_csv=f"node_id\n1\n{key}\n",
        e_csv=f"node1_id,node2_id\n{key},1\n",
        seeds_csv=f"node_id,label\n{key},3\n",
    )
    task = gf.agl_task(gf.read_agl_tables("e.csv", nodes), "seeds.csv", gf.Neighbors([-1]))
    assert task.take([0]).node.keys.tolist() == [key, "1"]


def test_seeds_given_by_key_are_never_a_mask(files):
    """As rows, these seeds are a 0 or a 1 for each node."""
    files(
        g_pbtxt=SCHEMA,
        spec=NODE_SEEDS + HOP,
        nodes_csv="id\na\nb\nc\n",
        e_csv="source,target\na,c\n",
        seeds_csv="id\nb\na\nb\n",
        agl_csv="node_id\nb\na\nb\n",
    )
    task = gf.agl_task(gf.read_unigraph("g.pbtxt"), "agl.csv", gf.Neighbors([1]))
    assert task.take([0, 1, 2]).seed.keys.tolist() == ["b", "a", "b"]
    for sampler in ("--spec spec", "--fanouts 1"):
        assert sample(f"g.pbtxt {sampler} --seeds seeds.csv").seed.keys.tolist() == ["b", "a", "b"]


@pytest.mark.parametrize(
    ("seed_op", "seeds"), [(NODE_SEEDS, "id\n0\n"), (LINK_SEEDS, "source,target\n0,2\n")]
)
def test_a_spec_goes_with_withhold_and_timeless(files, seed_op, seeds):
    days = np.array([1, 2, 3], "M8[D]")
    nodes = gf.NodeSet(3, {"x": [1, 2, 3], "y": [4, 5, 6], "born": days}, time="born")
    edges = gf.EdgeSet("node", [0, 1], "node", [1, 2], {"checked": days[:2]})
    gf.Graph({"node": nodes}, {"edge": edges}).save("g.gf")
    files(spec=seed_op + HOP, seeds_csv=seeds)
    command = "g.gf --spec spec --seeds seeds.csv --withhold y"
    if seed_op == NODE_SEEDS:  # only these have times of their own
        with pytest.raises(ValueError, match="timeless= is --timeless"):
            sample(command)
    assert list(sample(f"{command} --timeless edge").node) == ["born", "x"]
