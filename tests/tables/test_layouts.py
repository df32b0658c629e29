import bz2
import gzip

import numpy as np
import pytest
import scipy.io
import scipy.sparse

import graphfeed as gf
from graphfeed.tables.layouts.ogb_splits import read_ogb_links


def write(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        if name.endswith(".npy"):
            np.save(root / name, content)
        else:
            data = content.encode()
            compress = {".gz": gzip.compress, ".bz2": bz2.compress}.get((root / name).suffix, bytes)
            (root / name).write_bytes(compress(data))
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
    graph = gf.read_ogb(tmp_path, undirected=False)
    assert graph.context["label"].tolist() == [[1, None], [None, None], [0, 1]]
    assert graph.edge.src.tolist() == [0, 3]
    ogb(tmp_path / "raw", {"edge": "0,2\n0,0\n"})
    with pytest.raises(ValueError, match="'2' is not a row of the edge's own component"):
        gf.read_ogb(tmp_path, undirected=False)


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


def test_graphbolt_labels_of_every_part_keep_their_values(tmp_path):
    metadata = """
graph: {nodes: [{num: 3}], edges: [{format: csv, path: e.csv}]}
tasks:
  - train_set: [{data: [{name: seeds, format: numpy, path: a.npy}, {name: labels, format: numpy, path: ya.npy}]}]
    test_set: [{data: [{name: seeds, format: numpy, path: b.npy}, {name: labels, format: numpy, path: yb.npy}]}]
"""
    files = {"metadata.yaml": metadata, "e.csv": "1,0\n", "a.npy": [0], "b.npy": [1, 2]}
    write(tmp_path, files | {"ya.npy": [3], "yb.npy": [0.5, 1.5]})
    assert gf.read_graphbolt(tmp_path).node["labels"].tolist() == [3, 0.5, 1.5]
    with pytest.raises(ValueError, match=r"yb.npy has shape \(1,\); its seeds need"):
        gf.read_graphbolt(write(tmp_path, {"yb.npy": [0.5]}))


@pytest.mark.parametrize(
    ("second", "message"), [("user:like:item", "listed twice"), ("user:follow:usr", "node types")]
)
def test_graphbolt_edge_types_must_be_distinct_and_known(second, message, tmp_path):
    metadata = METADATA.split("feature_data")[0].replace("user:follow:user", second)
    with pytest.raises(ValueError, match=message):
        gf.read_graphbolt(write(tmp_path, {"metadata.yaml": metadata}))


def test_matrix_market_with_one_percent_sign(tmp_path):
    write(tmp_path, {"m.mtx": BANNER[1:] + "2 2 1\n2 1 7\n"})
    edges = gf.read_matrix_market(tmp_path / "m.mtx").edge
    assert (edges.src.tolist(), edges.dst.tolist(), edges["weight"].tolist()) == ([1], [0], [7])


def snap(tmp_path, text, name="g.txt", **options):
    return gf.read_snap(write(tmp_path, {name: text}) / name, **options)


def keyed_pairs(graph):
    edges = graph.edge
    src_keys = graph.nodes[edges.src_set].keys.tolist()
    dst_keys = graph.nodes[edges.dst_set].keys.tolist()
    return [(src_keys[a], dst_keys[b]) for a, b in zip(edges.src, edges.dst, strict=True)]


@pytest.mark.parametrize("name", ["g.txt", "g.csv"])
@pytest.mark.parametrize(
    "text",
    [
        "from,to\n0,1\n1,2\n",
        "0, 1\n1, 2\n",
        "0;1\n1;2\n",
        "# a comment\nid_a\tid_b\n0\t1\n1\t2\n",
        "From Node\tTo Node\n0\t1\n1\t2\n",
        '"a","b"\r\n0,1\r\n1,2\r\n',
        "w,to,from\n0.5,1,0\n0.5,2,1\n",
        "My graph\n\na b\n0 1\n1 2\n",
        ",a,b\n0,0,1\n1,1,2\n",
        "% asym positive\n% 2 3 3\n0 1\t1\t55\n% a note\n1 2\t1\t66\n",
    ],
)
def test_snap_headers_and_separators(text, name, tmp_path):
    graph = snap(tmp_path, text, name)
    assert keyed_pairs(graph) == [("0", "1"), ("1", "2")] and graph.node.size == 3
    assert not graph.edge.undirected


@pytest.mark.parametrize(
    ("text", "columns"),
    [
        ("ann bo\nbo cy\n", []),
        ("ann bo NA\nbo cy 2\n", ["column2"]),
        ("target,source\nbo,ann\ncy,bo\n", []),
        ("Source,Target\nann,bo\nbo,cy\n", []),
        ("payer,payee,amount\nann,bo,1\nbo,cy,2\n", ["amount"]),
    ],
)
def test_snap_with_words_as_ids(text, columns, tmp_path):
    graph = snap(tmp_path, text)
    assert keyed_pairs(graph) == [("ann", "bo"), ("bo", "cy")] and list(graph.edge) == columns


@pytest.mark.parametrize(
    ("comments", "undirected"),
    [
        ("# Undirected graph: g.txt\n# Nodes: 3 Edges: 2\n", True),
        ("# Undirected graph (each pair of nodes is saved twice)\n# Nodes: 3 Edges: 1\n", True),
        ("# Directed graph (each unordered pair of nodes is saved once)\n", False),
        ("# Directed Node Graph\n# (graph is undirected, each edge is saved twice)\n", False),
        ("% sym unweighted\n% 2 3 3\n", True),
        ("% asym unweighted\n", False),
    ],
)
def test_snap_direction_follows_the_comments(comments, undirected, tmp_path):
    text = comments + "1 2\n2 3\n"
    assert snap(tmp_path, text).edge.directed().size == (4 if undirected else 2)
    assert snap(tmp_path, text, undirected=not undirected).edge.undirected != undirected


def test_konect_bipartite(tmp_path):
    graph = snap(tmp_path, "% bip unweighted\n% 3 2 3\n1 1 \n1 2 \n2 3 \n", reverse="back")
    assert {name: nodes.size for name, nodes in graph.nodes.items()} == {"left": 2, "right": 3}
    assert graph.edges["back"].dst.tolist() == [0, 0, 1]


@pytest.mark.parametrize("comments", ["# Nodes: 3 Edges: 3\n", "% sym unweighted\n% 3 3 3\n"])
def test_fewer_rows_than_declared(comments, tmp_path):
    text = f"{comments}1 2\n{comments[0]} a note\n2 3\n \n\n"
    with pytest.raises(ValueError, match=r"declares 3 edges but has 2 rows.*check_count=False"):
        snap(tmp_path, text, out=tmp_path / "g.gf")
    assert not (tmp_path / "g.gf").exists()
    assert snap(tmp_path, text, check_count=False).edge.size == 2


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("user,item,from,to\n1,2,3,4\n", "from 'user' to 'item', or from 'from'"),
        ("", "is empty"),
        ("a,x b,y\n", "at blanks or at marks"),
    ],
)
def test_snap_without_clear_edges(text, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        snap(tmp_path, text)


def test_words_that_start_like_a_header_are_an_edge(tmp_path):
    assert keyed_pairs(snap(tmp_path, "fromage tomato\n")) == [("fromage", "tomato")]


def test_ids_between_tabs_may_hold_commas_and_blanks(tmp_path):
    graph = snap(tmp_path, "Doe,Ann\tNew York\nRoe,Bo\tRome\n")
    assert keyed_pairs(graph) == [("Doe,Ann", "New York"), ("Roe,Bo", "Rome")]


@pytest.mark.parametrize("pattern", ["", "*.txt"])
def test_an_edge_list_in_several_files(pattern, tmp_path):
    files = {"0.txt": "# Undirected graph\n# Nodes: 3 Edges: 3\n1 2\n", "1.txt": "2 3\n3 1\n"}
    graph = gf.read_snap(write(tmp_path, files) / pattern)
    assert keyed_pairs(graph) == [("1", "2"), ("2", "3"), ("3", "1")] and graph.edge.undirected


def test_an_archive_is_named_as_one(tmp_path):
    with pytest.raises(ValueError, match="is an archive; unpack it"):
        snap(tmp_path, "1 2\n", "download.tsv.karate.tar.bz2")


ONE_PATH = {"raw/edge": "0,1\n2,1\n", "raw/num-node-list": "3\n", "raw/num-edge-list": "2\n"}


@pytest.mark.parametrize(
    ("names", "edges"),
    [
        ("bace lipophilicity ogbg-molhiv ogbg_molbace_pyg ogbg_ppi_medium ppassoc ddi collab", 4),
        ("arxiv citation-v2 wikikg-v2 ogbl_citation2 code2", 2),
    ],
)
def test_ogb_sets_are_known_as_they_unpack(names, edges, tmp_path):
    for name in names.split():
        assert gf.read_ogb(ogb(tmp_path / name, ONE_PATH)).edge.directed().size == edges, name


def test_the_direction_of_an_unknown_ogb_set_is_asked_for(tmp_path):
    root = ogb(tmp_path / "mine", ONE_PATH)
    with pytest.raises(ValueError, match=r"undirected=True .* undirected=False"):
        gf.read_ogb(root)
    assert gf.read_ogb(root, undirected=True).edge.directed().size == 4


@pytest.mark.parametrize("stored", [False, True])
@pytest.mark.parametrize("years", [(2001, 2015), (2001, 2001)])
def test_every_row_of_collab_goes_both_ways(years, stored, tmp_path):
    files = {"raw/edge": "0,1\n1,0\n", "raw/edge_year": f"{years[0]}\n{years[1]}\n"}
    root = ogb(tmp_path / "ogbl_collab", ONE_PATH | files)
    edges = gf.read_ogb(root, out=tmp_path / "g.gf" if stored else None).edge.directed()
    found = zip(edges.src.tolist(), edges.dst.tolist(), edges["year"].tolist(), strict=True)
    assert sorted(found) == sorted((a, 1 - a, year) for a in (0, 1) for year in years)


@pytest.mark.parametrize(
    ("edges", "message"),
    [("0,1\n", "1 rows, not the 2 declared"), ("0,1\n1,x\n", "row 2, column 1: 'x'")],
)
def test_bad_ogb_edges(edges, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        gf.read_ogb(ogb(tmp_path / "collab", ONE_PATH | {"raw/edge": edges}))


def test_tu_graphs_must_be_numbered(tmp_path):
    write(tmp_path, {"D_A.txt": "1, 1\n", "D_graph_indicator.txt": f"1\n{10**12}\n"})
    with pytest.raises(ValueError, match="numbered from 1"):
        gf.read_tu(tmp_path)


def test_ogb_files_of_one_set_only(tmp_path):
    proteins = ogb(tmp_path / "proteins", ONE_PATH | {"raw/species": "7\n7\n8\n"})
    assert gf.read_ogb(proteins).node["species"].tolist() == [7, 7, 8]
    files = {"num-node-list": "3\n3\n", "num-edge-list": "1\n1\n", "graph-label": "get x\nrun\n"}
    code = ogb(tmp_path / "code2", ONE_PATH | {f"raw/{n}": text for n, text in files.items()})
    assert gf.read_ogb(code).context["label"].tolist() == ["get x", "run"]


@pytest.mark.parametrize("stored", [False, True])
def test_ogb_binary_form(stored, tmp_path):
    root = ogb(tmp_path / "mine", {"split/time/test": "1\n"})
    (root / "raw").mkdir()
    arrays = {"edge_index": [[0, 2], [1, 1]], "num_nodes_list": [3], "num_edges_list": [2]}
    arrays |= {"node_feat": np.eye(3), "node_year": [[7], [8], [9]], "edge_w": [0.5, 2]}
    np.savez_compressed(root / "raw/data.npz", **arrays)
    np.savez_compressed(root / "raw/node-label.npz", node_label=[[1], [0], [1]])
    graph = gf.read_ogb(root, out=tmp_path / "g.gf" if stored else None)
    assert {name: graph.node[name].tolist() for name in graph.node} == {
        "feat": np.eye(3).tolist(),
        "year": [7, 8, 9],
        "label": [1, 0, 1],
        "test_mask": [False, True, False],
    }
    assert (graph.edge.src.tolist(), graph.edge["w"].tolist()) == ([0, 2], [0.5, 2])
    assert not graph.edge.undirected and not list(tmp_path.glob(".*partial*"))
    np.savez(root / "raw/data.npz", **arrays, node_extra=np.array([{}, {}, {}]))
    with pytest.raises(ValueError, match=r"node_extra.npy in .* reads no pickle"):
        gf.read_ogb(root)
    (root / "raw/data.npz").write_bytes((root / "raw/data.npz").read_bytes()[:200])
    with pytest.raises(ValueError, match=r"data.npz is damaged"):
        gf.read_ogb(root)


def test_ogb_binary_form_with_types(tmp_path):
    writes = "author___writes___paper"
    archives = {
        "num_nodes_dict": {"author": [1, 1], "paper": [2, 1]},
        "num_edges_dict": {writes: [1, 1]},
        "edge_index_dict": {writes: [[0, 0], [1, 0]]},
        "node_feat_dict": {"paper": np.eye(3)},
        "edge_reltype": {writes: [[4], [5]]},
        "graph-label": {"graph_label": [[1], [0]]},
    }
    (tmp_path / "raw").mkdir()
    for name, arrays in archives.items():
        np.savez_compressed(tmp_path / f"raw/{name}.npz", **arrays)
    graph = gf.read_ogb(tmp_path)
    edges = graph.edges["writes"]
    assert (edges.src.tolist(), edges.dst.tolist()) == ([0, 1], [1, 2])
    assert (edges["reltype"].tolist(), graph.context["label"].tolist()) == ([4, 5], [1, 0])
    assert graph.nodes["paper"]["feat"].shape == (3, 3)


def test_ogb_link_splits(tmp_path):
    parts = {"split/time/train": "0,1\n2,1\n", "split/time/valid": "0,2\n"}
    root = write(ogb(tmp_path / "ddi", ONE_PATH | parts), {"split/time/test.pt": "a pickle"})
    assert list(gf.read_ogb(root).node) == []
    with pytest.raises(ValueError, match=r"test.pt is a torch pickle.*numpy.savez"):
        read_ogb_links(root)
    np.savez(root / "split/time/test.npz", edge=[[2, 0]], edge_neg=[[1, 1]])
    split = read_ogb_links(root)
    assert {part: {k: v.tolist() for k, v in each.items()} for part, each in split.items()} == {
        "train": {"edge": [[0, 1], [2, 1]]},
        "valid": {"edge": [[0, 2]]},
        "test": {"edge": [[2, 0]], "edge_neg": [[1, 1]]},
    }


def test_layouts_may_be_compressed_with_bzip2(tmp_path):
    assert keyed_pairs(snap(tmp_path, "# Nodes: 2 Edges: 1\n1 2\n", "g.txt.bz2")) == [("1", "2")]
    write(tmp_path, {"m.mtx.bz2": BANNER + "2 2 1\n2 1 7\n"})
    assert gf.read_matrix_market(tmp_path / "m.mtx.bz2").edge["weight"].tolist() == [7]
