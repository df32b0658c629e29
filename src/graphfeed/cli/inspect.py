"""`graphfeed info` and `graphfeed check`."""

import math
from typing import Any

import numpy as np

import graphfeed as gf
from graphfeed.arrays.checks import as_offsets
from graphfeed.arrays.dense import pieces
from graphfeed.arrays.progress import progress_bar
from graphfeed.arrays.times import is_dated
from graphfeed.cli.output import AsJson, Store, megabytes, out, print_json, print_table
from graphfeed.graph.rows import Rows
from graphfeed.kernels.jit import Array
from graphfeed.remote.url import as_location
from graphfeed.store.check import check_store

BAR_WIDTH = 30


def _first_and_last(times: Array) -> list[Any]:
    """The first and the last date of each piece of a time column."""
    dated = (times[piece][is_dated(times[piece])] for piece in pieces(len(times)))
    return [end for own in dated if len(own) for end in (own.min(), own.max())]


def _about(rows: Rows) -> dict[str, Any]:
    sizes = {name: column.nbytes for name, column in rows.columns.items()}
    columns = {name: {"type": text, "bytes": sizes[name]} for name, text in rows.describe().items()}
    time = None
    if rows.time is not None and (found := _first_and_last(np.asarray(rows[rows.time]))):
        ends = np.array([min(found), max(found)])
        if ends.dtype.kind == "M":
            ends = np.datetime_as_string(ends, "auto")
        first, last = ends.tolist()
        time = {"column": rows.time, "first": first, "last": last}
    return {"size": rows.size, "columns": columns, "time": time}


def _degrees(edges: gf.EdgeSet) -> dict[str, Any]:
    """In-degrees, counted in bins that double: 0, 1, 2-3, 4-7 and so on."""
    index = edges.adjacency()
    counts = np.zeros(64, np.int64)  # by the number of bits in a degree
    largest = 0
    as_offsets(index.indptr, len(index.neighbors), "indptr", "the index")
    for degrees in index.degrees():
        counts += np.bincount(np.frexp(degrees)[1], minlength=64)
        largest = max(largest, int(degrees.max()))
    bins = [
        {"from": 2**bits // 2, "to": 2**bits - 1, "nodes": int(counts[bits])}
        for bits in range(largest.bit_length() + 1)
    ]
    return {"mean": len(index.neighbors) / max(counts.sum(), 1), "max": largest, "histogram": bins}


def _about_edges(edges: gf.EdgeSet) -> dict[str, Any]:
    return {
        "src_set": edges.src_set,
        "dst_set": edges.dst_set,
        "undirected": edges.undirected,
        "reverse_of": edges.reverse_of,
        **_about(edges),
        "in_degree": _degrees(edges),
    }


def info(store: Store, as_json: AsJson = False) -> None:
    """Describe a store: sets, columns, sizes, time ranges and degrees."""
    graph = gf.open(store, verify=False)
    result: dict[str, Any] = {
        "bytes": sum(array.nbytes for array in graph.files.arrays.values()),
        "components": graph.num_components,
        "nodes": {n: {**_about(s), "keys": s.keys is not None} for n, s in graph.nodes.items()},
        "edges": {name: _about_edges(edges) for name, edges in graph.edges.items()},
        "context": _about(graph.context),
    }
    if as_json:
        return print_json(result)
    count = graph.num_components
    components = "1 component" if count == 1 else f"{count:,} components"
    out.print(f"{as_location(store)}: {megabytes(result['bytes'])}, {components}", soft_wrap=True)
    for name, about in result["nodes"].items():
        keys = " with keys" if about["keys"] else ""
        _print_set(f"{name}: {about['size']:,} nodes{keys}", about)
    for name, about in result["edges"].items():
        ends = f"{about['src_set']} {'<->' if about['undirected'] else '->'} {about['dst_set']}"
        if about["reverse_of"]:
            ends += f", the reverse of {about['reverse_of']}"
            about["columns"] = {}  # they are listed with that set
        _print_set(f"{name}: {about['size']:,} edges, {ends}", about)
        _print_histogram(about["in_degree"])
    if result["context"]["columns"]:
        _print_set("context", result["context"])


def _print_histogram(degrees: dict[str, Any]) -> None:
    most = max(each["nodes"] for each in degrees["histogram"]) or 1
    rows = []
    for each in degrees["histogram"]:
        span = f"{each['from']:,}-{each['to']:,}" if each["to"] > 1 else f"{each['from']:,}"
        bar = "#" * math.ceil(BAR_WIDTH * each["nodes"] / most)
        rows.append((span, f"{each['nodes']:,}", bar))
    summary = f"mean {degrees['mean']:,.1f}, max {degrees['max']:,}"
    print_table((">in-degree", ">nodes", summary), rows)


def _print_set(title: str, about: dict[str, Any]) -> None:
    out.print(f"\n{title}", style="bold", soft_wrap=True)
    if time := about["time"]:
        out.print(f" time ({time['column']}): {time['first']} to {time['last']}", soft_wrap=True)
    if columns := about["columns"]:
        rows = [(name, each["type"], megabytes(each["bytes"])) for name, each in columns.items()]
        print_table(("column", "type", ">size"), rows)


def check(store: Store, as_json: AsJson = False) -> None:
    """Read all of a store, and check its checksums and its structure."""
    place = as_location(store)
    with progress_bar() as bar:
        passed = sum(1 for _ in bar.track(check_store(place), description=f"Checking {place}"))
    if as_json:
        return print_json({"store": str(place), "ok": True, "checks": passed})
    out.print(f"{place} is whole: {passed:,} checks passed", soft_wrap=True)
