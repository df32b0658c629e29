"""What version 0.1.0 wrote still opens: stores, records and loader states.

The files are in `stores/release-0.1.0`. They were written by running this file with that version,
and are never written again. `python test_released_files.py FOLDER` writes a later release's.
"""

import json
import sys
from pathlib import Path

import numpy as np
import pytest
from helpers import ROOT, contents
from test_store import every_kind

import graphfeed as gf
from graphfeed.store.check import check_store

RELEASED = ROOT / "tests/stores/release-0.1.0"
NAMES = ["ann", "bo", "cy", "di", "ed", "flo"]
PAIRS = [[0, 2, 4], [1, 3, 5]]
STEPS_TAKEN = 2


def ring():
    """Node `i` has one edge, to node `i + 1`."""
    rows = np.arange(6)
    data = {"x": np.stack([rows, rows / 2], 1).astype(np.float32), "y": rows % 3}
    edges = gf.EdgeSet("node", rows, "node", (rows + 1) % 6, {"w": rows.astype(np.float32) * 10})
    return gf.Graph({"node": gf.NodeSet(6, data, keys=NAMES)}, {"edge": edges})


def record_tasks():
    sampler = gf.Neighbors([-1])
    return {
        "node": gf.NodeTask(ring(), None, sampler, labels="y"),
        "link": gf.LinkTask(ring(), PAIRS, sampler, labels=[7, 8, 9], columns=["x", "w"]),
    }


def loaders():
    rows = np.arange(40)
    graph = gf.Graph.from_edges(rows, (rows * 7 + 1) % 40, node_data={"y": rows % 3})
    sampler = gf.Neighbors([2, 2])
    nodes = gf.NodeTask(graph, rows[::2], sampler, labels="y")
    links = gf.LinkTask(graph, [rows[:20], rows[20:]], sampler, negatives=gf.Negatives(1))
    sizes = np.arange(20) % 4 + 2
    firsts = sizes.cumsum() - sizes
    atoms = {"z": np.arange(sizes.sum())}
    molecules = gf.Graph.from_edges(firsts, firsts + 1, node_data=atoms, node_sizes=sizes)
    graphs = gf.GraphTask(molecules, labels=np.arange(20.0))
    return {
        "node": gf.Loader(nodes, 3, shuffle=True, seed=5),
        "link": gf.Loader(links, 3, shuffle=True, seed=6),
        "padded-graph": gf.Loader(graphs, 3, shuffle=True, seed=7, pad=True),
    }


def examples_of(batches):
    return [batch.seed.example.tolist() for batch in batches]


def write_files(folder):
    every_kind().save(folder / "every-kind")
    people = {"id": NAMES, "age": [31, 45, None, 28, 60, 19]}
    calls = {"from": NAMES, "to": NAMES[1:] + NAMES[:1], "at": [5, 3, 1, 6, 4, 2]}
    ends = ("person", "from"), ("person", "to")
    gf.from_tables(
        {"person": gf.NodeTable(people, "id")},
        {"calls": gf.EdgeTable(calls, *ends, time="at", reverse="called")},
        out=folder / "partitioned",
        partitions=2,
    )
    for name, task in record_tasks().items():
        gf.write_tfgnn(task, folder / f"tfgnn-{name}/plain@2")
        gf.write_tfgnn(task, folder / f"tfgnn-{name}/gzip", compression="gzip")
        gf.write_agl(task, folder / f"agl-{name}.csv")
    for name, loader in loaders().items():
        loader.set_epoch(3)
        batches = iter(loader)
        for _ in range(STEPS_TAKEN):
            next(batches)
        saved = {"state": loader.state_dict()}
        saved["rest of the epoch"] = examples_of(batches)
        saved["next epoch"] = examples_of(loader)
        (folder / f"state-{name}.json").write_text(json.dumps(saved) + "\n")


def test_a_store_with_every_kind_of_column():
    folder = RELEASED / "every-kind"
    assert json.loads((folder / "manifest.json").read_text())["version"] == [1, 1]
    assert contents(gf.open(folder, verify=True)) == contents(every_kind())
    assert "the index of ab" in list(check_store(folder))


def test_a_partitioned_store():
    graph = gf.open(RELEASED / "partitioned", verify=True)
    people, calls = graph.nodes["person"], graph.edges["calls"]
    assert graph.partitions == 2
    assert people.keys.tolist() == NAMES
    assert people["age"].tolist() == [31, 45, None, 28, 60, 19]
    assert calls.src.tolist() == graph.edges["called"].dst.tolist() == [0, 1, 2, 3, 4, 5]
    assert calls.dst.tolist() == [1, 2, 3, 4, 5, 0]
    assert calls[calls.time].tolist() == [5, 3, 1, 6, 4, 2]
    batch = gf.NodeTask(graph, people.lookup(["bo"]), gf.Neighbors([-1]), time=4).take([0])
    assert batch.node.keys.tolist() == ["bo", "cy"]  # ann's call comes too late


def read_records(form, kind):
    if form == "agl":
        return gf.read_agl(RELEASED / f"agl-{kind}.csv")
    return gf.read_tfgnn(RELEASED / f"tfgnn-{kind}" / form)


def edges_of(batch):
    """Each edge's ends and weight, once the nodes are seen to have their own features."""
    names = batch.node.keys.tolist()
    assert batch.node["x"].tolist() == [[NAMES.index(n), NAMES.index(n) / 2] for n in names]
    edges = zip(batch.edge.src, batch.edge.dst, batch.edge["w"].ravel().tolist(), strict=True)
    return sorted((names[src], names[dst], weight) for src, dst, weight in edges)


def edge_into(row):
    return NAMES[row - 1], NAMES[row], (row - 1) % 6 * 10


@pytest.mark.parametrize("form", ["plain@2", "gzip", "agl"])
def test_records_of_nodes(form):
    records = read_records(form, "node")
    assert len(records) == 6
    for row, name in enumerate(NAMES):
        batch = records.take([row])
        assert batch.seed.keys.tolist() == [name]
        assert batch.seed["label"].tolist() == [row % 3]
        assert list(batch.node) == ["x"]
        assert edges_of(batch) == [edge_into(row)]


@pytest.mark.parametrize("form", ["plain@2", "gzip", "agl"])
def test_records_of_links(form):
    records = read_records(form, "link")
    assert len(records) == 3
    for example, (src, dst) in enumerate(zip(*PAIRS, strict=True)):
        batch = records.take([example])
        assert [end.tolist() for end in batch.seed.keys] == [[NAMES[src]], [NAMES[dst]]]
        assert batch.seed["label"].tolist() == [7 + example]
        assert edges_of(batch) == [edge_into(src)]  # the link's own edge is hidden


@pytest.mark.parametrize("name", ["node", "link", "padded-graph"])
def test_a_loader_resumes_in_mid_epoch(name):
    saved = json.loads((RELEASED / f"state-{name}.json").read_text())
    loader = loaders()[name]
    loader.load_state_dict(saved["state"])
    assert len(saved["rest of the epoch"]) == len(loader) - STEPS_TAKEN
    assert examples_of(loader) == saved["rest of the epoch"]
    assert examples_of(loader) == saved["next epoch"]


if __name__ == "__main__":
    write_files(Path(sys.argv[1]))
