"""Each real data set builds with the counts that its publishers give."""

import numpy as np
import pytest

import graphfeed as gf
from graphfeed.store.check import check_store


@pytest.fixture(params=["memory", "store"])
def out(request, tmp_path):
    yield tmp_path / "g.gf" if request.param == "store" else None
    assert request.param == "memory" or list(check_store(tmp_path / "g.gf"))


def test_eaten_first_row(shared_data, out):
    table = gf.EdgeTable(shared_data / "umls/train.txt", 0, 2, relation=1)
    graph = gf.from_tables(edges={"triples": table}, out=out)
    assert (graph.node.size, len(graph.edges)) == (135, 46)
    assert sum(edges.size for edges in graph.edges.values()) == 5216
    assert graph.node.keys[graph.edges["location_of"].src[0]] == "acquired_abnormality"


@pytest.mark.parametrize(("part", "triples"), [("valid", 652), ("test", 661)])
def test_umls_splits(shared_data, part, triples):
    table = gf.EdgeTable(shared_data / f"umls/{part}.txt", 0, 2)
    assert gf.from_tables(edges={"triples": table}).edge.size == triples


def test_leading_zeros(shared_data, out):
    movies, ratings = (shared_data / f"movietweetings-100k/{n}.dat" for n in ("movies", "ratings"))
    genres = gf.Field(2, kind="category", sep="|")
    graph = gf.from_tables(
        {"movie": gf.NodeTable(movies, 0, columns={"title": 1, "genres": genres})},
        {
            "rated": gf.EdgeTable(ratings, ("user", 0), ("movie", 1), columns={"stars": 2}, time=3),
            "is": gf.EdgeTable(movies, ("movie", 0), ("genre", 2), dst_sep="|", columns=[]),
        },
        out,
    )
    assert {name: rows.size for name, rows in graph.sets.items()} == {
        "movie": 10_506, "user": 16_554, "genre": 25, "rated": 100_000, "is": 25_833,
    }  # fmt: skip
    movie, rated = graph.nodes["movie"], graph.edges["rated"]
    lines = [line.split("::") for line in movies.read_text("utf-8").splitlines()]
    assert movie.keys.tolist() == [line[0] for line in lines] and movie.keys[0] == "0002844"
    assert movie["title"].tolist() == [line[1].strip() for line in lines]
    assert (movie["genres"].lengths == 0).sum() == 66
    joined = movie.keys[rated.dst].tolist()
    assert joined == [line.split("::")[1] for line in ratings.read_text().splitlines()]
    assert (rated["time"].min(), rated["time"].max()) == (1362062307, 1378067265)


@pytest.mark.parametrize("generic", [False, True])
def test_comment_header(shared_data, out, generic):
    path = shared_data / "snap-as20/as20graph.txt"
    if generic:
        graph = gf.from_tables(edges={"edge": gf.EdgeTable(path, 0, 1)}, out=out)
    else:
        graph = gf.read_snap(path, out=out)
    assert (graph.node.size, graph.edge.size) == (6474, 26_467)
    assert (graph.edge.src == graph.edge.dst).sum() == 1323
    assert max(map(int, graph.node.keys.tolist())) == 65105


def test_cora(shared_data, out):
    folder = shared_data / "cora"
    words = gf.Field(1, kind="category", sep=" ")
    nodes = {"node": gf.NodeTable(folder / "feature.txt", 0, columns={"words": words})}
    graph = gf.from_tables(nodes, {"edge": gf.EdgeTable(folder / "net.txt", 0, 1)}, out)
    assert (graph.node.size, graph.edge.size, len(graph.node["words"].values)) == (
        2708,
        10_556,
        49_216,
    )
    cites = gf.from_tables(edges={"cites": gf.EdgeTable(folder / "linqs/cora.cites", 1, 0)})
    assert (cites.node.size, cites.edge.size) == (2708, 5429)


def test_mutag(shared_data, out):
    graph = gf.read_tu(shared_data / "MUTAG", out=out)
    assert (graph.num_components, graph.node.size, graph.edge.size) == (188, 3371, 7442)
    assert (graph.context["label"] == 1).sum() == 125 and len(set(graph.node["node_label"])) == 7
    assert (graph.edge.src[0], graph.edge.dst[0], len(graph.edge["edge_label"])) == (1, 0, 7442)


def test_molbace(shared_data, out):
    graph = gf.read_ogb(shared_data / "ogbg_molbace", out=out)
    assert (graph.num_components, graph.context["label"].sum()) == (1513, 691)
    assert (graph.node["feat"].shape, graph.edge["feat"].shape) == ((51_577, 9), (55_768, 3))
    assert [graph.context[f"{n}_mask"].sum() for n in ("train", "valid", "test")] == [
        1210,
        151,
        152,
    ]
    local = np.loadtxt(shared_data / "ogbg_molbace/raw/edge.csv.gz", int, delimiter=",")
    assert np.array_equal(graph.edge.src - graph.node.offsets[graph.edge.component], local[:, 0])
    assert graph.edge.undirected and graph.node["feat"].dtype == np.int64


def test_unigraph_and_agl_tables(shared_data, out):
    folder = shared_data / "tfgnn/upstream/homogeneous"
    nodes = {"node": gf.NodeTable(folder / "fruits.csv", "#id")}
    edges = {"like": gf.EdgeTable(folder / "tastelike.csv", "#source", "#target")}
    graph = gf.from_tables(nodes, edges, out)
    rows = [
        len((folder / name).read_text().strip().splitlines()) - 1
        for name in ("fruits.csv", "tastelike.csv")
    ]
    assert [graph.node.size, graph.edge.size] == rows
    for table in shared_data.glob("agl/sampler/*/edge.csv"):
        graph = gf.from_tables(
            edges={"edge": gf.EdgeTable(table, "node2_id", "node1_id", columns=[])}
        )
        assert graph.edge.size == len(table.read_text().strip().splitlines()) - 1
