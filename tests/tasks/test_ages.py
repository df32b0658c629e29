import pickle

import numpy as np
import pytest

import graphfeed as gf
from graphfeed.arrays.times import ALWAYS

START = np.datetime64("2024-01-01T00", "h")
DAY = np.timedelta64(1, "D")
SAMPLER = gf.Neighbors([4, 4])
SIZE = 30


def events(always=()):
    rng = np.random.default_rng(0)
    born = START + rng.integers(0, 200, SIZE)
    src, dst = rng.integers(0, SIZE, (2, 300))
    at = born[src].astype("M8[s]") + rng.integers(0, 9000, 300)
    born.view(np.int64)[list(always)] = ALWAYS
    return gf.Graph.from_edges(
        src,
        dst,
        node_data={"born": born, "y": np.arange(SIZE, dtype=float), "f": np.ones(SIZE)},
        edge_data={"at": at},
        node_time="born",
        edge_time="at",
    )


TIMES = START + 100 + 5 * np.arange(SIZE)
PAIRS = np.arange(SIZE), np.arange(SIZE)[::-1]
TASKS = {
    "own time": lambda g, **k: gf.NodeTask(g, None, SAMPLER, **k),
    "given times": lambda g, **k: gf.NodeTask(g, None, SAMPLER, time=TIMES, **k),
    "one time": lambda g, **k: gf.NodeTask(g, None, SAMPLER, time=START + 300, **k),
    "layered": lambda g, **k: gf.NodeTask(g, None, gf.Neighbors([3], layered=True), **k),
    "induced": lambda g, **k: gf.NodeTask(g, None, gf.Neighbors([3], edges="induced"), **k),
    "tree": lambda g, **k: gf.NodeTask(
        g, None, gf.Neighbors([6, 6], hop_time="edge"), time=TIMES + 100, **k
    ),
    "groups": lambda g, **k: gf.GroupTask(g, [[0, 1], [2], [3, 4]], SAMPLER, time=TIMES[:3], **k),
    "links": lambda g, **k: gf.LinkTask(
        g, PAIRS, SAMPLER, time=TIMES, negatives=gf.Negatives(1), **k
    ),
    "seal": lambda g, **k: gf.LinkTask(
        g,
        PAIRS,
        gf.Neighbors([3], edges="induced", disjoint=True),
        time=TIMES,
        negatives=gf.Negatives(1),
        **k,
    ),
    "parts": lambda g, **k: gf.ClusterTask(g, np.arange(SIZE) % 3, time=START + 150, **k),
}


def times_of(batch, rows):
    by_component = dict(zip(batch.seed.component.tolist(), batch.seed["time"], strict=True))
    return np.array([by_component[each] for each in rows.component.tolist()], "M8[s]")


@pytest.mark.parametrize("kind", TASKS)
def test_elapsed_is_the_examples_time_less_the_rows(kind):
    graph = events()
    task = pickle.loads(pickle.dumps(TASKS[kind](graph, columns=["f", "elapsed"])))
    batch = task.take([2, 0, 1])
    assert list(batch.node) == ["f", "elapsed"] and list(batch.edge) == ["elapsed"]
    edge_tables = [batch.edge, *(block.edge for block in batch.blocks)]
    times = [graph.node["born"], *[graph.edge["at"]] * len(edge_tables)]
    for rows, own in zip([batch.node, *edge_tables], times, strict=True):
        assert rows["elapsed"].dtype == np.float32 and rows.time is None
        expected = (times_of(batch, rows) - own[rows.ids]) / DAY
        np.testing.assert_allclose(rows["elapsed"], expected, rtol=1e-6)
    assert task.take([]).node["elapsed"].shape == (0,)
    for padded in gf.Loader(task, 8, pad=True):
        assert not padded.node["elapsed"][~padded.node.mask].any()


def test_a_walks_start_has_its_age_even_without_a_pair():
    graph = events()
    task = gf.WalkTask(graph, None, gf.Walks(3), time=TIMES - 95, columns=["elapsed"])
    batch = task.take(range(SIZE))
    assert len(set(batch.seed.example)) < SIZE
    expected = ((TIMES - 95)[batch.node.component] - graph.node["born"][batch.node.ids]) / DAY
    np.testing.assert_allclose(batch.node["elapsed"], expected, rtol=1e-6)


def test_integer_times_are_subtracted_exactly():
    times = np.array([2**60, 2**60 + 3])
    graph = gf.Graph.from_edges([0], [1], node_data={"t": times}, node_time="t")
    batch = gf.NodeTask(graph, [1], SAMPLER, columns=[..., "elapsed"]).take([0])
    assert batch.node["elapsed"].tolist() == [0, 3] and batch.node.time == "t"


def test_undated_rows_have_no_age_and_show_no_label():
    options = {"labels": "y", "columns": ["y", "elapsed"], "label_delay": DAY}
    batch = TASKS["one time"](events(always=range(10)), **options).take([20])
    undated = batch.node.ids < 10
    assert undated.any() and not batch.node["elapsed"][undated].any()
    assert np.isnan(batch.node["y"][undated]).all()


def test_a_stored_column_keeps_the_name():
    graph = events().with_columns({"node": {"elapsed": np.full(SIZE, 7)}})
    assert set(TASKS["own time"](graph, columns=["elapsed"]).take([0]).node["elapsed"]) == {7}


def test_elapsed_reaches_adapters_and_records(tmp_path):
    graph = events()
    encoded = gf.Encoder.fit(graph, exclude="y").apply(graph)
    task = TASKS["given times"](encoded, labels="y", columns=["x", "codes", "elapsed"])
    batch = task.take([20])
    np.testing.assert_array_equal(gf.to_dict(batch)["edge.elapsed"], batch.edge["elapsed"])
    np.testing.assert_array_equal(gf.to_pyg(batch).elapsed, batch.node["elapsed"])
    gf.write_tfgnn(task, tmp_path / "tfgnn")
    gf.write_agl(task, tmp_path / "agl")
    for records in (gf.read_tfgnn(tmp_path / "tfgnn"), gf.read_agl(tmp_path / "agl")):
        read = records.take([20])
        for key in ("elapsed", "x", "codes"):
            assert read.node[key].ravel().tolist() == batch.node[key].ravel().tolist()


@pytest.mark.parametrize("kind", ["own time", "given times", "one time", "induced", "tree"])
@pytest.mark.parametrize("role", ["labels", "withhold"])
def test_only_labels_older_than_the_delay_show(kind, role):
    graph = events()
    delay = np.timedelta64(30, "h")
    task = TASKS[kind](graph, columns=[..., "y"], label_delay=delay, **{role: "y"})
    batch = pickle.loads(pickle.dumps(task)).take(range(0, SIZE, 2))
    node = batch.node
    shows = graph.node["born"][node.ids] + delay < times_of(batch, node)
    seeds = set(zip(batch.seed.component, batch.seed.keys, strict=True))
    shows &= [own not in seeds for own in zip(node.component, node.ids, strict=True)]
    assert shows.any()
    np.testing.assert_array_equal(node["y"], np.where(shows, node.ids, np.nan))


@pytest.mark.parametrize("hop_time", ["example", "edge"])
@pytest.mark.parametrize("hours", [0, 25])
def test_a_node_shows_the_latest_known_label_among_the_examples(hop_time, hours):
    rng = np.random.default_rng(1)
    ids = rng.integers(0, SIZE, 90)
    times = START + 100 + rng.permutation(90)
    labels = np.where(rng.random(90) < 0.2, np.nan, np.arange(90))
    delay = np.timedelta64(hours, "h")
    sampler = gf.Neighbors([5, 5], hop_time=hop_time)
    task = gf.NodeTask(events(), ids, sampler, labels=labels, time=times, label_delay=delay)
    batch = pickle.loads(pickle.dumps(task))[60:].take(range(30))
    expected = []
    for node, example in zip(batch.node.ids, batch.node.component + 60, strict=True):
        known = (ids == node) & (times + delay < times[example]) & ~np.isnan(labels)
        shows = known.any() and node != ids[example]
        expected.append(labels[known][times[known].argmax()] if shows else np.nan)
    np.testing.assert_array_equal(batch.node["earlier_label"], expected)
    assert not np.isnan(expected).all() and not task.take([]).node["earlier_label"].size


def test_a_link_sees_the_labels_of_older_edges():
    data = {"t": [1, 5, 9], "stars": [3.0, 4.0, 5.0]}
    graph = gf.Graph.from_edges([1, 2, 3], [0, 0, 0], edge_data=data, edge_time="t")
    options = {"labels": "stars", "time": "t", "columns": ["stars"], "label_delay": 5}
    task = gf.LinkTask(graph, ([3], [0]), gf.Neighbors([-1]), **options)
    edge = pickle.loads(pickle.dumps(task)).take([0]).edge
    np.testing.assert_array_equal(edge["stars"][edge.ids.argsort()], [3, np.nan])


def test_a_label_that_comes_just_at_the_examples_time_does_not_show():
    data = {"t": [10, 7, 6], "y": [1, 2, 3]}
    graph = gf.Graph.from_edges([1, 2], [0, 0], node_data=data, node_time="t")
    task = gf.NodeTask(graph, [0], gf.Neighbors([-1]), labels="y", columns="y", label_delay=3)
    node = task.take([0]).node
    assert dict(zip(node.ids, node["y"], strict=True)) == {0: -1, 1: -1, 2: 3}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"columns": ["elapsed"], "time": "all"}, "these have none"),
        ({"columns": {"context": ["elapsed"]}}, "for sets with times"),
        ({"columns": ["elapsed"], "labels": "born", "time": START}, "would give away 'born'"),
        ({"labels": "y", "label_delay": DAY}, "no input holds them"),
        ({"labels": "y", "columns": ["y"], "label_delay": 3}, "label_delay is 3"),
        ({"labels": "y", "columns": ["y"], "label_delay": -DAY}, "not negative"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(ValueError, match=message):
        gf.NodeTask(events(), None, SAMPLER, **options)


def test_a_gap_among_delayed_labels_is_not_shown_as_a_zero():
    labels = np.ma.array([0, 0, 1, 1], mask=[False, True, False, False])
    nodes = {"y": labels, "at": np.array([1, 2, 3, 9])}
    graph = gf.Graph.from_edges([0, 1, 2], [3, 3, 3], node_data=nodes, node_time="at")
    task = gf.NodeTask(graph, [3], SAMPLER, labels="y", columns=["y"], label_delay=2)
    rows = task.take([0]).node
    assert np.asarray(rows["y"])[rows.ids.argsort()].tolist() == [0, -1, 1, -1]


@pytest.mark.parametrize("delay", [None, 0 * DAY, DAY, np.timedelta64(299, "m")])
@pytest.mark.parametrize("cutoff", [TIMES[10], "2024-01-07T05:59:30", np.datetime64("2024-01-08")])
def test_a_split_trains_only_on_labels_that_were_known_by_then(cutoff, delay):
    task = TASKS["given times"](events(), labels="y", columns=["y"], label_delay=delay)
    train, test = (part.take(range(len(part))).seed["time"] for part in task.split_at(cutoff))
    known = TIMES if delay is None else TIMES + delay
    np.testing.assert_array_equal(train, TIMES[known < np.datetime64(cutoff)])
    np.testing.assert_array_equal(test, TIMES[np.datetime64(cutoff) <= TIMES])


def test_a_split_needs_times_of_the_examples_kind():
    with pytest.raises(ValueError, match="no times to split at"):
        gf.NodeTask(events(), None, SAMPLER, time="all").split_at(START)
    with pytest.raises(TypeError, match="integer times"):
        TASKS["own time"](events()).split_at(2024)


@pytest.mark.parametrize("delay", [None, DAY])
@pytest.mark.parametrize(("year", "num_earlier"), [("1500", 0), ("2300", SIZE), ("9999", SIZE)])
def test_a_split_may_be_at_a_date_that_nanoseconds_cannot_hold(year, num_earlier, delay):
    times = TIMES.astype("M8[ns]")
    task = gf.NodeTask(
        events(), None, SAMPLER, time=times, labels="y", columns=["y"], label_delay=delay
    )
    train, test = task.split_at(np.datetime64(f"{year}-01-01"))
    assert (len(train), len(test)) == (num_earlier, SIZE - num_earlier)


@pytest.mark.parametrize(
    ("text", "num_earlier"),
    [("2024", 0), ("2024-02", SIZE), ("2024-01-05T10", 2), ("2024-01-05 12:00+03:00", 1)],
)
def test_a_cutoff_may_be_text_of_any_precision_and_zone(text, num_earlier):
    train, _ = TASKS["given times"](events()).split_at(text)
    assert len(train) == num_earlier


@pytest.mark.parametrize("text", ["20240105", "1704412800"])
def test_digits_are_not_taken_for_a_year_after_every_row(text):
    graph = events()
    for divide in (
        TASKS["given times"](graph).split_at,
        lambda time: gf.Encoder.fit(graph, before=time),
        lambda time: gf.split_links(graph, at=("2024-01-03", time)),
    ):
        with pytest.raises(ValueError, match=f"is '{text}'; give datetimes, or text such as"):
            divide(text)
