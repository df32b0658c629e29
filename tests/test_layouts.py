import gzip

import numpy as np
import pytest
import scipy.io
import scipy.sparse

import graphfeed as gf


def write(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        if name.endswith(".npy"):
            np.save(root / name, content)
        else:
            data = content.encode()
            (root / name).write_bytes(gzip.compress(data) if name.endswith(".gz") else data)
    return root


@pytest.mark.parametrize("kind", ["general", "symmetric", "oblong", "pattern"])
def test_matrix_market_equals_scipys(kind, tmp_path):
    matrix = scipy.sparse.random_array((9, 5 if kind == "oblong" else 9), density=0.3, rng=0)
    matrix = matrix + matrix.T if kind == "symmetric" else matrix
    field, symmetry = (
        "pattern" if kind == "pattern" else None,
        "symmetric" if kind == "symmetric" else "general",
    )
    scipy.io.mmwrite(tmp_path / "m.mtx", matrix, comment="a\n\nb", field=field, symmetry=symmetry)
    graph = gf.read_matrix_market(tmp_path / "m.mtx")
    edges, dense = graph.edge.directed(), np.zeros(matrix.shape)
    np.add.at(dense, (edges.src, edges.dst), 1 if kind == "pattern" else edges["weight"])
    assert np.array_equal(dense, scipy.io.mmread(tmp_path / "m.mtx").toarray())
    assert list(graph.nodes) == (["row", "column"] if kind == "oblong" else ["node"])


BANNER = "%%MatrixMarket matrix coordinate integer general\n"


def test_matrix_market_in_aligned_columns(tmp_path):
    write(tmp_path, {"m.mtx.gz": BANNER + "%\n\n  12 12  2\n   1  12   5 \n  12\t 1  -6\n"})
    edges = gf.read_matrix_market(tmp_path / "m.mtx.gz").edge
    assert (edges.src.tolist(), edges.dst.tolist(), edges["weight"].tolist()) == (
        [0, 11],
        [11, 0],
        [5, -6],
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (BANNER + "2 2 2\n1 1 1\n", "has 1 rows, not the 2 declared"),
        (BANNER + "2 2 1\n0 1 1\n", "'0' is not a row of 'node', whose 2 rows count from 1"),
        (BANNER.replace("general", "hermitian") + "1 1 0\n", "hermitian"),
        ("1 2\n", "graphfeed reads '%%MatrixMarket"),
    ],
)
def test_bad_matrix_market(text, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        gf.read_matrix_market(write(tmp_path, {"m.mtx": text}) / "m.mtx")


def test_snap_with_times(tmp_path):
    write(tmp_path, {"g.txt.gz": "#From To\n5 10 1082040961\n# a note\n10  7 1082155839\n"})
    graph = gf.read_snap(tmp_path / "g.txt.gz", undirected=True)
    assert graph.node.keys.tolist() == ["5", "10", "7"] and graph.edge.undirected
    assert graph.edge["column2"].tolist() == [1082040961, 1082155839]


def test_tu_attributes(tmp_path):
    files = {"A": "1, 2\n3, 3\n", "graph_indicator": "1\n1\n2\n", "graph_attributes": "0.5\n1.5\n"}
    files["node_attributes"] = "1.0, 2\n3, 4\n5, 6.5\n"
    graph = gf.read_tu(write(tmp_path, {f"D_{name}.txt": text for name, text in files.items()}))
    assert graph.node["node_attributes"].tolist() == [[1, 2], [3, 4], [5, 6.5]]
    assert (graph.edge.sizes.tolist(), graph.context["attributes"].tolist()) == ([1, 1], [0.5, 1.5])


def ogb(root, files):
    return write(root, {f"{name}.csv.gz": text for name, text in files.items()})


def test_ogb_node_task(tmp_path):
    files = {
        "edge": "0,1\n2,1\n",
        "num-node-list": "3\n",
        "num-edge-list": "2\n",
        "node_year": "1\n2\n3\n",
    }
    files |= {"node-feat": "0.5,1\n2,3\n4,5\n", "node-label": "4\n5\n6\n"}
    root = ogb(
        tmp_path / "ogbn_arxiv",
        {f"raw/{n}": t for n, t in files.items()} | {"split/time/train": "2\n"},
    )
    graph = gf.read_ogb(root / "raw")
    assert graph.node.describe() == {
        "feat": "float32[2]",
        "label": "int64",
        "year": "int64",
        "train_mask": "bool",
    }
    assert graph.node["train_mask"].tolist() == [False, False, True] and not graph.edge.undirected
    assert gf.read_ogb(root.rename(tmp_path / "ogbn_products")).edge.undirected


def test_ogb_missing_labels_and_local_ids(tmp_path):
    files = {"edge": "0,1\n0,0\n", "num-node-list": "2\n1\n1\n", "num-edge-list": "1\n0\n1\n"}
    ogb(tmp_path / "raw", files | {"graph-label": "1,\n,\n0,1\n"})
    graph = gf.read_ogb(tmp_path)
    assert graph.context["label"].tolist() == [[1, None], [None, None], [0, 1]]
    assert graph.edge.src.tolist() == [0, 3]
    ogb(tmp_path / "raw", {"edge": "0,2\n0,0\n"})
    with pytest.raises(ValueError, match="'2' is not a row of the edge's own component"):
        gf.read_ogb(tmp_path)


def test_ogb_with_types(tmp_path):
    relation = "raw/relations/author___writes___paper"
    files = {
        "raw/num-node-dict": "author,paper\n2,3\n",
        "raw/triplet-type-list": "author,writes,paper\n",
        f"{relation}/edge": "1,2\n",
        f"{relation}/num-edge-list": "1\n",
        f"{relation}/edge_reltype": "0\n",
        "raw/node-feat/paper/node_year": "7\n8\n9\n",
        "raw/node-label/paper/node-label": "0\n1\n0\n",
        "split/time/paper/test": "0\n",
    }
    graph = gf.read_ogb(ogb(tmp_path, files))
    assert (list(graph.nodes["paper"]), list(graph.nodes["author"])) == (
        ["year", "label", "test_mask"],
        [],
    )
    writes = graph.edges["writes"]
    assert (writes.src_set, writes.dst.tolist(), list(writes)) == ("author", [2], ["reltype"])


METADATA = """
dataset_name: toy
graph:
  nodes: [{type: user, num: 3}, {type: item, num: 2}]
  edges:
    - {type: "user:like:item", format: csv, path: like.csv}
    - {type: "user:follow:user", format: numpy, path: follow.npy}
feature_data:
  - {domain: node, type: item, name: feat, format: numpy, in_memory: false, path: item.npy}
  - {domain: edge, type: "user:like:item", name: stars, format: numpy, path: stars.npy}
tasks:
  - name: churn
    train_set:
      - type: user
        data:
          - {name: seeds, format: numpy, path: seeds.npy}
          - {name: labels, format: numpy, path: labels.npy}
"""


def test_graphbolt(tmp_path):
    arrays = {
        "follow": [[0, 1], [1, 2]],
        "item": np.eye(2),
        "stars": [4, 5],
        "seeds": [2, 0],
        "labels": [0, 1],
    }
    files = {"metadata.yaml": METADATA, "like.csv": "2,0\n0,1\n"}
    write(tmp_path, files | {f"{name}.npy": values for name, values in arrays.items()})
    graph = gf.read_graphbolt(tmp_path, out=tmp_path / "g.gf")
    like, users = graph.edges["like"], graph.nodes["user"]
    assert (like.src.tolist(), like["stars"].tolist(), graph.edges["follow"].dst.tolist()) == (
        [2, 0],
        [4, 5],
        [1, 2],
    )
    assert (users["labels"].tolist(), users["train_mask"].tolist()) == (
        [1, None, 0],
        [True, False, True],
    )
    assert np.array_equal(graph.nodes["item"]["feat"], np.eye(2))
    write(tmp_path, {"metadata.yaml": METADATA.replace("numpy, in_memory", "torch, in_memory")})
    with pytest.raises(ValueError, match="reads no pickle"):
        gf.read_graphbolt(tmp_path)


def test_graphbolt_without_types(tmp_path):
    metadata = (
        "graph: {nodes: [{num: 2}], edges: [{format: csv, path: e.csv}]}\n"
        "feature_data: [{domain: edge, type: null, name: w, format: numpy, path: w.npy}]"
    )
    graph = gf.read_graphbolt(
        write(tmp_path, {"metadata.yaml": metadata, "e.csv": "1,0\n", "w.npy": [3]})
    )
    assert (list(graph.sets), graph.edge.src.tolist(), graph.edge["w"].tolist()) == (
        ["node", "edge"],
        [1],
        [3],
    )
