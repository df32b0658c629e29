"""Each column that is built from a table says which of the table's columns it came from."""

from pathlib import Path

import numpy as np
import pytest

import graphfeed as gf

TX = "id,card,isFraud,amount,at,how\n1,a|b,0,5,10,web\n2,b,1,6,20,shop\n"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("tx.csv").write_text(TX)


@pytest.fixture(params=["memory", "store", "partitions", "cluster"])
def options(request):
    if request.param != "cluster":
        stores = {"store": {"out": "g.gf"}, "partitions": {"out": "g.gf", "partitions": 2}}
        yield stores.get(request.param, {})
        return
    from distributed import Client

    with Client(n_workers=1, host="127.0.0.1", dashboard_address=None) as client:
        yield {"out": "g.gf", "client": client}


def origins(rows):
    return {name: list(column.origins) for name, column in rows.columns.items()}


def test_one_file_under_two_spellings_is_one_table(options):
    np.save("y.npy", [0, 1])
    columns = {"y": {"source": "ISFRAUD"}, "x": ["amount", "isfraud"], "z": {"file": "y.npy"}}
    beside = {"w": {"file": "./y.npy"}, "v": {"file": "tx.csv", "source": "isfraud"}}
    ends = ("tx", "id"), ("card", "card")
    graph = gf.from_tables(
        {"tx": gf.NodeTable("tx.csv", "id", columns=columns, time="AT")},
        {
            "by": gf.EdgeTable(Path.cwd() / "t?.csv", *ends, relation="how", dst_sep="|"),
            "to": gf.EdgeTable(["./tx.csv"], *ends, columns=beside, reverse="back"),
            "raw": gf.EdgeTable("tx.csv", ("tx", 0), ("card", 1), skip=1, columns={"f": 2}),
        },
        **options,
    )
    label, amount, at = ("tx", "isFraud"), ("tx", "amount"), ("tx", "at")
    array = ("tx.z", "values")
    expected = {"y": [label], "x": [amount, label], "z": [array], "AT": [at]}
    assert origins(graph.nodes["tx"]) == expected
    for name in ("web", "shop"):
        assert origins(graph.edges[name]) == {"isfraud": [label], "amount": [amount], "at": [at]}
    for name in ("to", "back"):
        assert origins(graph.edges[name]) == {"w": [array], "v": [label]}
    assert origins(graph.edges["raw"]) == {"f": [label]}


def test_frames_are_one_table_only_if_they_are_one_object():
    frame = {"id": [1, 2], "to": [2, 1], "y": [0, 1]}
    graph = gf.from_tables(
        {"node": gf.NodeTable(frame, "id", columns=["y"])},
        {"same": gf.EdgeTable(frame, "id", "to"), "copy": gf.EdgeTable(dict(frame), "id", "to")},
        context=gf.Table({"y": [3]}),
    )
    assert origins(graph.node) == origins(graph.edges["same"]) == {"y": [("node", "y")]}
    assert origins(graph.edges["copy"]) == {"y": [("copy", "y")]}
    assert origins(graph.context) == {"y": [("context", "y")]}
