"""Tables as other programs export them."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import graphfeed as gf
from graphfeed.arrays.times import as_datetimes


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def edges(text, **options):
    Path("e.csv").write_text(text)
    return gf.from_tables(edges={"edge": gf.EdgeTable("e.csv", "a", "b", **options)})


def nodes(source, key="id", **options):
    return gf.from_tables({"node": gf.NodeTable(source, key, **options)}).node


@pytest.mark.parametrize(
    ("cell", "unit", "time"),
    [
        ("1289241911.72836", None, "2010-11-08T18:45:11.72836"),
        ("1289241911.123456789", "s", "2010-11-08T18:45:11.123456789"),
        ("-1500", "ms", "1969-12-31T23:59:58.5"),
        ("43831.333333333336", "excel", "2020-01-01T08:00"),
        ("1289241911000000001.0", None, 1289241911000000001),
    ],
)
def test_numbers_as_times(cell, unit, time):
    got = edges(f"a,b,t\n1,2,{cell}\n", time="t", time_unit=unit).edge["t"][0]
    assert got == (np.datetime64(time) if isinstance(time, str) else time)


@pytest.mark.parametrize(
    ("number", "unit"),
    [(1289241911.72836, "s"), (-1500, "ms"), (43831 + 1 / 3, "excel"), (59, "excel"), (0.5, "D")],
)
def test_a_number_is_the_same_time_in_a_table_and_in_a_task(number, unit):
    frame = {"a": [0], "b": [1], "t": [number]}
    graph = gf.from_tables(edges={"edge": gf.EdgeTable(frame, "a", "b", time="t", time_unit=unit)})
    assert as_datetimes(np.array([number]), unit, "time") == graph.edge["t"]
    assert edges(f"a,b,t\n0,1,{number}\n", time="t", time_unit=unit).edge["t"] == graph.edge["t"]


def test_a_null_end_is_no_edge_and_a_repeated_header_no_row():
    graph = edges("a,b,t\n1,NULL,\na,b,t\n2,1,5\n", null="NULL", time="t")
    assert (graph.node.keys.tolist(), graph.edge["t"].tolist()) == (["1", "2"], [5])
    assert edges("a,b\nnull,NA\n", null=[]).node.size == edges("a,b\nDE,NA\n").node.size == 2


@pytest.mark.parametrize(
    ("rows", "message"),
    [("x,Null", "null="), ("x,\\N", "null="), ("1,NA", "null="), ("1,2.0\n2,3.0", "'2' and '2.0'")],
)
def test_doubtful_keys_stop(rows, message):
    with pytest.raises(ValueError, match=message):
        edges(f"a,b\n{rows}\n")


def test_only_bad_rows_stop():
    with pytest.raises(ValueError, match="every row"):
        edges("a,b\n1,\n", bad_rows="drop")


def test_a_wholly_bad_table_among_good_ones_is_reported():
    tables = {
        "good": gf.EdgeTable({"a": ["x"], "b": ["y"]}, "a", "b", bad_rows="drop"),
        "bad": gf.EdgeTable({"a": ["x"], "b": [""]}, "a", "b", bad_rows="drop"),
    }
    with pytest.warns(gf.DroppedEdgesWarning, match="1 rows of 'bad'"):
        graph = gf.from_tables(edges=tables)
    assert (graph.edges["good"].size, graph.edges["bad"].size) == (1, 0)


@pytest.mark.parametrize("suffix", ["zst", "gz", "bz2"])
def test_compressed_files_are_read_whole_or_not_at_all(suffix):
    path = Path(f"n.csv.{suffix}")
    with pa.output_stream(path) as file:
        file.write(("id\n" + "\n".join(map(str, range(200_000)))).encode())
    assert nodes(path).size == 200_000
    path.write_bytes(path.read_bytes()[:-6])
    with pytest.raises(ValueError, match="cannot be read"):
        nodes(path)


def test_parquet_parts_in_natural_order_with_int96_times():
    late = np.array(["9999-12-31"], "M8[us]")
    for at in range(12):
        part = pa.table({"id": [at], "t": late, "__null_dask_index__": [0]})
        pq.write_table(part, f"part.{at}.parquet", use_deprecated_int96_timestamps=True)
    got = nodes("*.parquet")
    assert (got.keys.tolist(), list(got), got["t"][0]) == (list(range(12)), ["t"], late[0])


def test_a_frames_index_and_labels_and_a_spreadsheet():
    frame = pd.DataFrame({"v": [1.5, 2, 3]}, pd.RangeIndex(1, 4, name="id"))
    assert nodes(frame).keys.tolist() == [1, 2, 3]
    frame.to_excel("n.xlsx")
    sheet = nodes("n.xlsx")
    assert (sheet.keys.tolist(), sheet["v"].tolist()) == (["1", "2", "3"], [1.5, 2, 3])
    with pytest.raises(ValueError, match="both a position"):
        nodes(pd.DataFrame({1: [5], 2: [6]}), 1)


def test_hive_folders_and_delta_lake():
    import deltalake

    table = pa.table({"id": [1, 2, 3], "day": [5, 10, 10]})
    pq.write_to_dataset(table, "hive", ["day"])
    Path("hive/_SUCCESS").touch()
    Path("hive/day=5/empty.parquet").touch()
    assert nodes("hive")["day"].tolist() == nodes("hive/*/*")["day"].tolist() == [5, 10, 10]
    deltalake.write_deltalake("delta", table)
    deltalake.DeltaTable("delta").delete("id = 2")
    assert nodes("delta").keys.tolist() == [1, 3]
    with pytest.raises(ValueError, match="Delta Lake"):
        nodes("delta/*.parquet")


def test_quotes_from_r_and_a_column_that_nobody_named():
    assert edges('"a" "b"\n"x y" "z"\n').node.keys.tolist() == ["x y", "z"]
    graph = edges("a,b,zip\n1,2,98122\n2,3,98401\n3,1,SW1 8JR\n", bad_rows="drop")
    assert graph.edge["zip"].tolist() == ["98122", "98401", "SW1 8JR"]


def test_whole_numbers_with_blanks_between_thousands_and_a_typeset_minus():
    rows = "a;1\N{NO-BREAK SPACE}200;\N{MINUS SIGN}17,75\nb;\N{MINUS SIGN}7;1 000,5\n"
    Path("n.csv").write_text(f"id;stock;price\n{rows}", "utf-8")
    got = nodes("n.csv")
    assert (got["stock"].dtype, got["stock"].tolist()) == (np.int64, [1200, -7])
    assert got["price"].tolist() == [-17.75, 1000.5]


def test_a_json_object_keyed_by_id_stops():
    Path("n.json").write_text('{"0": [1, 2], "1": [3]}')
    with pytest.raises(ValueError, match="one JSON object"):
        nodes("n.json")


def test_a_totals_row_stops():
    Path("n.csv").write_text("id,spend\nann,1\nbo,2\nTotal,3\n")
    with pytest.raises(ValueError, match="totals row"):
        nodes("n.csv")
    assert nodes("n.csv", size=3).size == nodes({"id": ["a", "Total"], "v": [1, 5]}).size + 1
