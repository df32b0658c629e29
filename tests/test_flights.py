"""The example that goes from tables to predictions."""

import runpy
import sys
from itertools import islice

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
from helpers import ROOT

import graphfeed as gf

pytestmark = pytest.mark.filterwarnings("ignore::graphfeed.DroppedEdgesWarning")
AFTER_DEPARTURE = ["dep_time", "arr_time", "arr_delay", "air_time"]


@pytest.fixture(scope="module")
def example():
    return runpy.run_path(str(ROOT / "examples/flights_pyg.py"))


@pytest.fixture(scope="module")
def tables(example):
    """The weeks round the cut-off."""
    tables = example["read_tables"]()
    for name in ("flights", "weather"):
        tables[name] = tables[name].query("'2013-09-05' < time_hour < '2013-10-12'")
    # Later rows come last, so that to drop some renumbers no earlier one.
    return tables | {"weather": tables["weather"].sort_values("time_hour", kind="stable")}


def arrays_of(example, tables, part):
    """All that the model gets in the batches nearest to the cut-off."""
    _, train, test = example["make_tasks"](example["build_graph"](tables), example["HOPS"])
    task = train[-600:] if part == "train" else test[:600]
    batches = islice(gf.Loader(task, 200, shuffle=True, transform=gf.to_pyg), 3)
    return [
        {key: np.asarray(value) for key, value in store.items()}
        for data in batches
        for store in data.stores
    ]


def test_no_value_after_the_cut_off_changes_a_training_batch(example, tables):
    rng = np.random.default_rng(0)
    changed = dict(tables)
    for name in ("flights", "weather"):
        rows = tables[name].copy()
        known = pd.to_datetime(rows.time_hour).dt.tz_localize(None)
        if name == "flights":  # its row exists an hour before it is due, and its label later
            known += pd.to_timedelta(rows.minute, "min") - example["HOUR"]
            undecided = known + example["KNOWN_AFTER"] >= example["CUT_OFF"]
            rows.loc[undecided, "dep_delay"] = rng.normal(15, 50, undecided.sum())
            rows[AFTER_DEPARTURE] = rng.random((len(rows), len(AFTER_DEPARTURE)))
        else:
            known += example["HOUR"]
        later = known >= example["CUT_OFF"]
        for column in rows.columns.drop(
            ["time_hour", "minute", "carrier", "flight"], errors="ignore"
        ):
            values = rng.permutation(rows.loc[later, column].to_numpy())
            rows.loc[later, column] = values * 3 + 1 if values.dtype.kind in "if" else values
        if name == "flights":
            rows.loc[later, "carrier"] = rows.loc[later, "carrier"].replace("UA", "new")
        changed[name] = rows.drop(rows.index[later][::7])
    np.testing.assert_equal(
        arrays_of(example, changed, "train"), arrays_of(example, tables, "train")
    )
    with pytest.raises(AssertionError):
        np.testing.assert_equal(
            arrays_of(example, changed, "test"), arrays_of(example, tables, "test")
        )


@pytest.mark.slow
def test_it_learns_and_writes_predictions_by_key(example, tables, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(example["main"].__globals__, "read_tables", lambda: tables)
    monkeypatch.setattr(sys, "argv", ["flights", "--steps", "40", "--every", "3"])
    example["main"]()
    table = pq.read_table("with_neighbors.parquet")
    assert example["auc"](table) > 0.65
    flights = table.to_pandas().merge(tables["flights"], on=example["FLIGHT"]["key"])
    assert len(flights) == len(table) > 3000
    assert (flights.label == ~(flights.dep_delay <= 15)).all()
