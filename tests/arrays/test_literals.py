"""Readers that run Python's parser: `.npy` headers, and AGL's spec in single quotes."""

import ast
import gc
from contextlib import contextmanager

import numpy as np
import pytest

import graphfeed as gf
from graphfeed.records.agl.spec import parse_spec

METADATA = "graph: {nodes: [{num: 3}], edges: [{format: numpy, path: x.npy}]}"
PAIRS = [[0, 1, 2], [2, 0, 1]]
BAD_STARTS = [b"{{", b"{[]: 0}#", b"  0\n 0\n", b"\xff", b"{0: 0, '': 0}#", b"{'descr': ()   "]


def store(folder):
    gf.Graph.from_edges([0], [1], node_data={"x": PAIRS}).save(folder)
    return next(folder.glob("*-node.x.*.npy")), lambda: gf.open(folder).node["x"].tolist()


def field(folder):
    np.save(folder / "x.npy", PAIRS)
    nodes = {"node": gf.NodeTable(size=2, columns={"x": gf.Field(file=folder / "x.npy")})}
    return folder / "x.npy", lambda: gf.from_tables(nodes, {}).node["x"].tolist()


def graphbolt(folder):
    def read():
        edges = gf.read_graphbolt(folder).edge
        return [edges.src.tolist(), edges.dst.tolist()]

    np.save(folder / "x.npy", PAIRS)
    (folder / "metadata.yaml").write_text(METADATA)
    return folder / "x.npy", read


@contextmanager
def parsing_at_each_collection():
    """What another thread may do whenever a collection lets it run."""

    def parse(*_):
        ast.parse("0")

    thresholds = gc.get_threshold()
    gc.callbacks.append(parse)
    gc.set_threshold(1, 10**9)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)
        gc.callbacks.remove(parse)


@pytest.mark.parametrize("reader", [store, field, graphbolt])
def test_an_array_is_read_while_other_code_is_parsed(reader, tmp_path):
    _, read = reader(tmp_path)
    assert read() == PAIRS  # with the imports done
    with parsing_at_each_collection():
        assert read() == PAIRS
    assert gc.isenabled()


def test_a_spec_is_read_while_other_code_is_parsed():
    with parsing_at_each_collection():
        assert parse_spec("{'node_spec': [{'node_name': 'user'}]}").nodes == {"user": {}}


@pytest.mark.parametrize("reader", [store, field, graphbolt])
@pytest.mark.parametrize("start", BAD_STARTS)
def test_a_damaged_header_is_an_error_that_names_the_file(reader, start, tmp_path):
    path, read = reader(tmp_path)
    data = path.read_bytes()
    path.write_bytes(data[:10] + start + data[10 + len(start) :])
    with pytest.raises(ValueError, match=path.name):
        read()
    assert gc.isenabled()


def test_collection_stays_off_if_it_was(tmp_path):
    _, read = store(tmp_path)
    gc.disable()
    try:
        assert read() == PAIRS and not gc.isenabled()
    finally:
        gc.enable()
