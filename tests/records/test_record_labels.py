"""Labels and times keep their meaning in records."""

import numpy as np
import pytest
from test_agl import rows_of
from test_tfgnn import raw_records

import graphfeed as gf
from graphfeed.records import protos

each_format = pytest.mark.parametrize("form", ["tfgnn", "agl"])
SAMPLER = gf.Neighbors([-1])


def round_trip(task, form, folder):
    getattr(gf, f"write_{form}")(task, folder / "r")
    return getattr(gf, f"read_{form}")(folder / "r")


def as_list(labels):
    """Floats may say that they are missing by NaN alone."""
    return np.ma.masked_invalid(np.ma.asarray(labels).astype(float)).tolist()


def gaps(values, dtype=np.int64):
    floats = np.array(values, float)
    return np.ma.MaskedArray(np.nan_to_num(floats).astype(dtype), np.isnan(floats))


def small_graphs(y=(0, 1, 2, 3)):
    """Three graphs, of 2, 1 and 1 nodes."""
    nodes = gf.NodeSet(4, {"y": y}, sizes=[2, 1, 1])
    edges = gf.EdgeSet("node", [0, 1], "node", [1, 0], {"z": [8, 9]}, sizes=[2, 0, 0])
    other = gf.EdgeSet("node", [3], "node", [3], sizes=[0, 0, 1])
    return gf.Graph({"node": nodes}, {"bond": other, "edge": edges}, {"energy": [5, 6, 7]})


def task_of(kind, labels):
    graph = gf.Graph.from_edges([0, 1, 2], [1, 2, 0])
    if kind == "node":
        return gf.NodeTask(graph, None, SAMPLER, labels=labels)
    if kind == "link":
        return gf.LinkTask(graph, [[0, 1, 2], [1, 2, 0]], SAMPLER, labels=labels)
    return gf.GraphTask(small_graphs(), labels=labels)


@each_format
@pytest.mark.parametrize("kind", ["node", "link", "graph"])
@pytest.mark.parametrize("dtype", [np.int64, np.float32, bool])
def test_a_missing_label_stays_missing(tmp_path, form, kind, dtype):
    records = round_trip(task_of(kind, gaps([1, None, 0], dtype)), form, tmp_path)
    seeds = records.take([0, 1, 2]).seed
    assert as_list(seeds["label"]) == [1, None, 0]
    assert seeds.mask.tolist() == [True, False, True]
    assert seeds.example.tolist() == seeds.component.tolist() == [0, 1, 2]
    for pad in (False, True):
        batches = gf.Loader(records, 1, pad=pad)
        assert [int(batch.seed.mask.sum()) for batch in batches] == [1, 0, 1]


@each_format
def test_a_link_without_a_label_keeps_its_place_among_negatives(tmp_path, form):
    graph = gf.Graph.from_edges([0, 1, 2], [1, 2, 3])
    task = gf.LinkTask(graph, [[0, 1], [1, 2]], SAMPLER, labels=[None, 5], negatives=[[3], [0]])
    records = round_trip(task, form, tmp_path)
    seeds, sampled = records.take(range(len(records))).seed, task.take([0, 1]).seed
    assert seeds["label"].tolist() == sampled["label"].tolist() == [None, 5, 0, 0]
    assert seeds.mask.tolist() == sampled.mask.tolist()


@each_format
def test_labels_that_are_all_missing(tmp_path, form):
    records = round_trip(task_of("node", gaps([None] * 3)), form, tmp_path)
    assert records.take([0, 1, 2]).seed.mask.tolist() == [False] * 3


@each_format
@pytest.mark.parametrize("dtype", [np.int64, np.float32])
def test_a_partly_missing_vector_stays(tmp_path, form, dtype):
    labels = [[None, 1], [None, None], [0, 2]]
    seeds = round_trip(task_of("node", gaps(labels, dtype)), form, tmp_path).take([0, 1, 2]).seed
    assert as_list(seeds["label"]) == labels
    assert seeds.mask.tolist() == [True, False, True]


def test_other_readers_see_no_class_in_a_missing_label(tmp_path):
    task = task_of("node", gaps([1, None, 0], np.uint8))
    gf.write_tfgnn(task, tmp_path / "r")
    features = protos.load("Example", raw_records(tmp_path / "r")[1]).features.feature
    assert features["nodes/_readout.label"].int64_list.value == [-1]
    assert features["nodes/_readout.label.valid"].int64_list.value == [0]
    gf.write_agl(task, tmp_path / "t.csv")
    assert [row["label"] for row in rows_of(tmp_path / "t.csv")] == ["1", "", "0"]


@each_format
def test_labels_of_graphs_and_of_their_nodes(tmp_path, form):
    graph = small_graphs(gaps([None, 1, None, 0]))
    records = round_trip(
        gf.GraphTask(graph, labels={"graph": "energy", "node": "y"}), form, tmp_path
    )
    batch = records.take([0, 1, 2])
    assert list(batch.context) == list(batch.node) == []
    assert batch.seeds["graph"]["label"].tolist() == [5, 6, 7]
    assert batch.seeds["node"]["label"].tolist() == [None, 1, None, 0]
    assert batch.seeds["node"].mask.tolist() == [False, True, False, True]
    for pad in (False, True):
        found = [
            {name: seeds["label"][seeds.mask].tolist() for name, seeds in batch.seeds.items()}
            for batch in gf.Loader(records, 2, pad=pad)
        ]
        assert found == [{"graph": [5, 6], "node": [1]}, {"graph": [7], "node": [0]}]


@pytest.mark.parametrize("levels", [{"edge": "z"}, {"node": "y", "edge": "z"}])
def test_labels_of_edges_are_kept_or_refused(tmp_path, levels):
    task = gf.GraphTask(small_graphs(), labels={"graph": "energy", **levels})
    seeds = round_trip(task, "tfgnn", tmp_path).take([0, 1, 2]).seeds
    expected = {"graph": [5, 6, 7], "node": [0, 1, 2, 3], "edge": [8, 9]}
    found = {name: each["label"].tolist() for name, each in seeds.items()}
    assert found == {name: expected[name] for name in ("graph", *levels)}
    with pytest.raises(TypeError, match="no place for labels"):
        gf.write_agl(task, tmp_path / "t.csv")


def test_labels_of_two_node_sets_are_kept_or_refused(tmp_path):
    def task(second):
        nodes = {"a": gf.NodeSet(2, {"y": [1, 2]}), "b": gf.NodeSet(1, {"y": second})}
        return gf.GraphTask(gf.Graph(nodes), labels={"a": "y", "b": "y"})

    seeds = round_trip(task([3]), "tfgnn", tmp_path).take([0]).seeds
    assert {name: each["label"].tolist() for name, each in seeds.items()} == {"a": [1, 2], "b": [3]}
    with pytest.raises(ValueError, match="one dtype and shape"):
        gf.write_tfgnn(task([[3, 4]]), tmp_path / "r")
    with pytest.raises(ValueError, match="labels of one node set"):
        gf.write_agl(task([3]), tmp_path / "t.csv")


def timed_task(time):
    """Nodes have times in days, and the edge in seconds."""
    nodes = gf.NodeSet(2, {"born": np.array([1, 2], "M8[D]")}, time="born")
    edges = gf.EdgeSet("node", [0], "node", [1], {"at": np.array([200_000], "M8[s]")}, time="at")
    return gf.NodeTask(gf.Graph({"node": nodes}, {"edge": edges}), [1], SAMPLER, time=time)


@pytest.mark.parametrize("unit", ["D", "ns"])
def test_seeds_and_columns_have_one_time_unit(tmp_path, unit):
    task = timed_task(np.datetime64(3, "D").astype(f"M8[{unit}]"))
    expected = {"time": [3 * 86_400], "born": [2 * 86_400, 86_400], "at": [200_000]}

    batch = round_trip(task, "tfgnn", tmp_path).take([0])
    found = {"time": batch.seed["time"], "born": batch.node["born"], "at": batch.edge["at"]}
    assert {times.dtype for times in found.values()} == {np.dtype("M8[s]")}
    assert {name: times.view(np.int64).tolist() for name, times in found.items()} == expected

    gf.write_agl(task, tmp_path / "t.csv")
    batch = gf.read_agl(tmp_path / "t.csv", columns=["time"]).take([0])
    found = {"time": batch.context["time"], "born": batch.node["born"], "at": batch.edge["at"]}
    assert {name: times.ravel().tolist() for name, times in found.items()} == expected


@each_format
def test_a_time_that_does_not_fit_the_unit_stops(tmp_path, form):
    with pytest.raises(ValueError, match=r"integers that count datetime64\[s\]"):
        round_trip(timed_task(np.datetime64(300_000_500, "ms")), form, tmp_path)


@pytest.mark.parametrize("levels", [{"edge": "z"}, {"graph": "energy", "node": "y", "edge": "z"}])
def test_seeds_of_whole_graphs_keep_their_kinds(tmp_path, levels):
    task = gf.GraphTask(small_graphs(), labels=levels)
    batch = round_trip(task, "tfgnn", tmp_path).take([0, 1, 2])
    assert {name: seeds.kind for name, seeds in batch.seeds.items()} == {n: n for n in levels}
    assert list(batch.seeds["edge"]) == list(task.take([0]).seeds["edge"])
    assert batch.whole


@each_format
@pytest.mark.parametrize("kind", ["node", "link", "graph"])
def test_seeds_keep_their_kind(tmp_path, form, kind):
    assert round_trip(task_of(kind, [1, 0, 1]), form, tmp_path).take([0]).seed.kind == kind


def molecules():
    forces = gaps([[1, 2], [None, None], [5, None], [7, 8]], np.float32)
    data = {"x": [1, 2, 3, 4], "forces": forces, "charge": [3, 2, 1, 0], "label": [9, 9, 8, 8]}
    nodes = gf.NodeSet(4, data, sizes=[2, 1, 1])
    edges = gf.EdgeSet("node", [0, 1], "node", [1, 0], {"order": [1, 2]}, sizes=[2, 0, 0])
    context = {"energy": gaps([5, None, None]), "Gap": np.array([0.5, 1.5, np.nan], np.float32)}
    return gf.Graph({"node": nodes}, {"edge": edges}, context)


def targets_of(batch):
    return {
        name: (
            seeds.kind,
            seeds.targets,
            seeds.mask.tolist(),
            {key: as_list(seeds[key]) for key in seeds},
        )
        for name, seeds in batch.seeds.items()
    }


@each_format
@pytest.mark.parametrize(
    "targets",
    [
        ["energy"],
        ["forces"],
        ["energy", "Gap", "forces", "charge"],
        ["energy", "label"],
        ["charge", "order"],
        ["energy", "order", "label"],
    ],
    ids="-".join,
)
def test_targets_come_back_as_targets(tmp_path, form, targets):
    task = gf.GraphTask(molecules(), targets=targets)
    if form == "agl" and "order" in targets:
        with pytest.raises(TypeError, match="no place for labels on a whole graph's edges"):
            round_trip(task, form, tmp_path)
        return
    records = round_trip(task, form, tmp_path)
    batch = records.take([0, 1, 2])
    assert targets_of(batch) == targets_of(task.take([0, 1, 2]))
    assert batch.whole
    assert list(batch.sets) == ["node", "edge"]
    inputs = {name.removesuffix(".valid") for rows in batch.sets.values() for name in rows}
    assert not (inputs | set(batch.context)) & set(targets)
    for name, seeds in batch.seeds.items():
        padded = [each.seeds[name].mask.sum() for each in gf.Loader(records, 2, pad=True)]
        assert sum(padded) == seeds.mask.sum()


def test_records_with_targets_take_no_labels(tmp_path):
    gf.write_tfgnn(gf.GraphTask(molecules(), targets="energy"), tmp_path / "r")
    with pytest.raises(ValueError, match="have the targets 'energy'; leave labels= out"):
        gf.read_tfgnn(tmp_path / "r", labels="Gap")


@each_format
def test_a_graphs_target_may_be_called_label(tmp_path, form):
    graph = molecules().with_columns({"context": {"label": [3, 4, 5]}, "node": {"label": None}})
    task = gf.GraphTask(graph, targets=["label", "forces"])
    batch = round_trip(task, form, tmp_path).take([0, 1, 2])
    assert targets_of(batch) == targets_of(task.take([0, 1, 2]))
