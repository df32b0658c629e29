import datetime as dt
import re

import numpy as np
import pandas as pd
import pytest
from helpers import random_graph
from hypothesis import given
from hypothesis import strategies as st

import graphfeed as gf

UNITS = st.sampled_from(["Y", "M", "W", "D", "h", "s", "ms", "ns"])
MOMENTS = st.sampled_from(
    np.array(
        [
            "1969-12-31T23:59:59.5",
            "1970",
            "2020",
            "2020-01-01T00:00:00.000000001",
            "2020-01-02T12",
            "2020-03",
        ],
        "M8[ns]",
    )
)


def star(times):
    count = len(times)
    return gf.Graph.from_edges(
        np.arange(count) + 1, [0] * count, edge_data={"t": times}, edge_time="t"
    )


def seen(graph, time, **options):
    return sorted(
        gf.NodeTask(graph, [0], gf.Neighbors([-1], **options), time=time).take([0]).edge.ids
    )


@given(
    st.lists(MOMENTS, min_size=1),
    UNITS,
    MOMENTS,
    UNITS,
    st.booleans(),
    st.sampled_from([None, "h", "D", "ns"]),
)
def test_datetimes_compare_exactly_across_units(
    times, unit, time, time_unit, inclusive, window_unit
):
    times, time = np.array(times).astype(f"M8[{unit}]"), time.astype(f"M8[{time_unit}]")
    window = window_unit and np.timedelta64(36, window_unit)
    exact, now = times.astype("M8[ns]"), time.astype("M8[ns]")
    eligible = (exact <= now if inclusive else exact < now) & (
        True if window is None else exact >= now - window
    )
    assert (
        seen(star(times), time, inclusive=inclusive, window=window)
        == np.flatnonzero(eligible).tolist()
    )


def test_times_beyond_the_graphs_unit_do_not_wrap():
    graph = star(np.array(["2020", "2021"], "M8[ns]"))
    assert (
        seen(graph, np.datetime64("9999-12-31")) == [0, 1]
        and seen(graph, np.datetime64("1000")) == []
    )
    assert seen(star([2**63 - 2, -(2**63)]), 2**63 - 1, window=2**61) == [0]


@pytest.mark.parametrize(
    "time",
    [
        dt.date(2020, 1, 3),
        dt.datetime(2020, 1, 3, 2, tzinfo=dt.timezone(dt.timedelta(hours=2))),
        pd.Timestamp("2020-01-03"),
        [dt.datetime(2020, 1, 3)],
        pd.Series(pd.to_datetime(["2020-01-03"])),
    ],
    ids=lambda time: type(time).__name__,
)
def test_times_and_windows_of_other_libraries(time):
    graph = star(np.array(["2020-01-01", "2020-01-02", "2020-01-03"], "M8[D]"))
    assert seen(graph, time) == [0, 1]
    assert (
        seen(graph, time, window=dt.timedelta(days=1))
        == seen(graph, time, window=pd.Timedelta("1D"))
        == [1]
    )


def test_examples_that_differ_in_time_are_disjoint_in_every_batch():
    graph, sampler = star([1, 2, 3]), gf.Neighbors([-1])
    batch = gf.NodeTask(graph, [0, 0, 0], sampler, time=[2, 2, 9]).take([0, 1])
    assert (batch.num_components, batch.edge.ids.tolist(), batch.seed["time"].tolist()) == (
        2,
        [0, 0],
        [2, 2],
    )
    assert gf.NodeTask(graph, [0, 0], sampler, time=[2, 2]).take([0, 1]).num_components == 1
    assert seen(graph, "all") == [0, 1, 2]


@pytest.mark.parametrize("seeds", [1, 200])
def test_an_example_sees_its_own_late_seeds_and_no_others(seeds):
    """Node 0 is old, and joined to 400 nodes that come after the cut."""
    data = {"born": [0] + [9] * 400}
    graph = gf.Graph.from_edges(
        np.arange(1, 401), [0] * 400, node_data=data, node_time="born", undirected=True
    )
    late, sampler = np.arange(seeds) + 1, gf.Neighbors([-1, -1])
    batch = gf.NodeTask(graph, late, sampler, time=5).take(range(seeds))
    assert (batch.node.hop_sizes, batch.edge.hop_sizes) == ((seeds, seeds, 0), (seeds, seeds))
    batch = gf.LinkTask(graph, ([400], [399]), sampler, time=5, negatives=[late]).take([0])
    assert batch.edge.hop_sizes == (seeds + 2, seeds + 2)
    degrees = gf.infer_layer(graph, lambda b: np.diff(b.blocks[0].edge.indptr), "degree", time=5)
    assert degrees.node["degree"].tolist() == [0] + [1] * 400


DAYS = star(np.array(["2020"], "M8[D]"))
BAD_INPUT = {
    "each example needs one": lambda: seen(star([1]), None),
    "the graph has no times": lambda: seen(random_graph(), 5),
    "these have none": lambda: seen(star([1]), "all", window=3),
    "use one kind throughout": lambda: seen(DAYS, 5),
    "time[0] is NaT": lambda: seen(DAYS, np.array(["NaT"], "M8[D]")),
    "give integers or datetime64": lambda: seen(star([1]), 1.5),
    "time has 2 entries for 1 examples": lambda: seen(star([1]), [1, 2]),
    "window is 30, but the graph has datetimes": lambda: seen(DAYS, dt.date.today(), window=30),
    "in weeks or less": lambda: seen(DAYS, dt.date.today(), window=np.timedelta64(1, "M")),
    "the graph's times are integers": lambda: seen(star([1]), 1, window=dt.timedelta(1)),
    "window is -1": lambda: seen(star([1]), 1, window=-1),
    "'latest' needs times": lambda: seen(random_graph(), None, strategy="latest"),
    "give weight=": lambda: gf.Neighbors([1], strategy="top"),
    "drop replace=True": lambda: gf.Neighbors([1], strategy="latest", replace=True),
    "no edge column 'x'": lambda: seen(random_graph(), None, weight="x"),
    "give booleans": lambda: seen(random_graph(), None, where="w"),
}


@pytest.mark.parametrize("message", BAD_INPUT)
def test_bad_input_names_the_value_and_the_mend(message):
    with pytest.raises((ValueError, TypeError), match=re.escape(message)):
        BAD_INPUT[message]()
