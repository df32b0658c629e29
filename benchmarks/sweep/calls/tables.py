"""Graphs from tables, frames and databases, and new rows for them."""

import gzip
import sqlite3
from contextlib import closing
from functools import lru_cache, partial
from typing import NamedTuple

import duckdb
import polars
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

import graphfeed as gf
from benchmarks.sweep.jobs import Bytes, Job, bytes_of, call, touch
from benchmarks.sweep.shapes import FANOUTS, TABLES, random

NO_DOWNLOADS = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
SHEET_SHARE = 50  # spreadsheets are slow to write, so they get this fraction of the node table


class Tables(NamedTuple):
    nodes: pa.Table  # "id", and a column for each feature
    edges: pa.Table  # "src" and "dst"

    @property
    def size(self):
        return size_of(self.nodes) + Bytes(ids=self.edges.nbytes)


def size_of(nodes):
    return Bytes(nodes["id"].nbytes, nodes.nbytes - nodes["id"].nbytes)


@lru_cache(maxsize=1)
def tables_of(inputs):
    keys = pa.array(random().permutation(inputs.nodes.size) * 7)
    if inputs.shape.text_keys:
        keys = pc.binary_join_element_wise("customer-", keys.cast(pa.string()), "@shop", "")
    features = {f"x{at}": inputs.nodes["x"][:, at].copy() for at in range(inputs.parts)}
    order = random().permutation(inputs.edges.size)
    ends = {"src": keys.take(inputs.edges.src[order]), "dst": keys.take(inputs.edges.dst[order])}
    return Tables(pa.table({"id": keys, **features}), pa.table(ends))


def write_text(table, path, sep=",", header=True):
    polars.from_arrow(table).write_csv(path, separator=sep, include_header=header)


def write_gzip(table, path):
    path.write_bytes(gzip.compress(polars.from_arrow(table).write_csv().encode(), 1))


WRITERS = {
    ".csv": write_text,
    ".tsv": partial(write_text, sep="\t"),
    ".csv.gz": write_gzip,
    ".jsonl": lambda table, path: polars.from_arrow(table).write_ndjson(path),
    ".parquet": pq.write_table,
}
FRAMES = {
    "Arrow": lambda table: table,
    "pandas": lambda table: table.to_pandas(),
    "Polars": polars.from_arrow,
    "arrays": lambda table: {name: table[name].to_numpy() for name in table.column_names},
}


def files_of(inputs, suffix):
    """The paths of the node table and the edge table."""
    paths = inputs.folder / f"nodes{suffix}", inputs.folder / f"edges{suffix}"
    for table, path in zip(tables_of(inputs), paths, strict=True):
        if not path.exists():
            WRITERS[suffix](table, path)
    return paths


def build(nodes, edges, **options):
    node_tables = {"node": gf.NodeTable(nodes, "id")}
    return gf.from_tables(node_tables, {"edge": gf.EdgeTable(edges, "src", "dst")}, **options)


def from_files(suffix, inputs):
    return Job(partial(build, *files_of(inputs, suffix)), tables_of(inputs).size)


def from_frames(convert, inputs):
    return Job(partial(build, *map(convert, tables_of(inputs))), tables_of(inputs).size)


for suffix in WRITERS:
    call(f"from_tables, {suffix}", TABLES, "NodeTable EdgeTable Table")(partial(from_files, suffix))
for library, convert in FRAMES.items():
    call(f"from_tables, {library}", TABLES)(partial(from_frames, convert))


@call("from_tables, .xlsx", TABLES)
def from_sheet(inputs):
    nodes = tables_of(inputs).nodes[: max(inputs.nodes.size // SHEET_SHARE, 2)]
    path = inputs.new_path(".xlsx")
    nodes.to_pandas().to_excel(path, index=False)
    return Job(lambda: gf.from_tables({"node": gf.NodeTable(path, "id")}), size_of(nodes))


@call("from_tables, Delta Lake", TABLES)
def from_delta(inputs):
    from deltalake import write_deltalake

    paths = inputs.new_path(), inputs.new_path()
    for table, path in zip(tables_of(inputs), paths, strict=True):
        write_deltalake(path, table)
    return Job(partial(build, *paths), tables_of(inputs).size)


@call("from_tables, in partitions", TABLES)
def in_partitions(inputs):
    run = partial(build, *files_of(inputs, ".parquet"), out=inputs.new_path(".gf"), partitions=4)
    return Job(run, tables_of(inputs).size)


@call("from_tables, like", TABLES)
def like(inputs):
    tables = tables_of(inputs)
    return Job(partial(build, *tables, like=build(*tables)), tables.size)


@call("from_tables, no node table", ("table-10x", "text-keys"))
def edges_only(inputs):
    edges = tables_of(inputs).edges
    run = partial(gf.from_tables, edges={"edge": gf.EdgeTable(edges, "src", "dst")})
    return Job(run, Bytes(ids=edges.nbytes))


@call("Field, of each kind", ("table-10x",))
def fields(inputs):
    numbers = random().integers(0, 1000, inputs.nodes.size)
    words = pa.array(numbers).cast(pa.string())
    cells = {
        "category": words,
        "text": words,
        "vector": pc.binary_join_element_wise(words, words, words, " "),
        "time": pa.array(numbers.astype("M8[D]")).cast(pa.string()),
    }
    table = pa.table(cells)
    nodes = gf.NodeTable(table, columns={kind: gf.Field(kind=kind) for kind in cells})
    return Job(lambda: gf.from_tables({"node": nodes}), Bytes(ids=table.nbytes))


def schema_of(inputs):
    key = "TEXT" if inputs.shape.text_keys else "INTEGER"
    features = "".join(f", x{at} REAL" for at in range(inputs.parts))
    return f"CREATE TABLE nodes (id {key} {features}); CREATE TABLE edges (src {key}, dst {key});"


def database_job(inputs, path):
    """The keys are named here, since constraints would make the files slow to write."""
    links = {"edges": {"src": "nodes", "dst": "nodes"}}
    run = partial(gf.from_database, path, keys={"nodes": "id"}, links=links)
    return Job(run, tables_of(inputs).size)


@call("from_database, SQLite", TABLES)
def from_sqlite(inputs):
    path = inputs.new_path(".sqlite")
    with closing(sqlite3.connect(path)) as database, database:
        database.executescript(schema_of(inputs))
        for name, table in tables_of(inputs)._asdict().items():
            marks = ", ".join("?" * table.num_columns)
            rows = polars.from_arrow(table).iter_rows()
            database.executemany(f"INSERT INTO {name} VALUES ({marks})", rows)
    return database_job(inputs, path)


@call("from_database, DuckDB", TABLES)
def from_duckdb(inputs):
    path = inputs.new_path(".duckdb")
    with duckdb.connect(path, config=NO_DOWNLOADS) as database:
        database.execute(schema_of(inputs))
        for name, table in tables_of(inputs)._asdict().items():
            database.from_arrow(table).insert_into(name)
    return database_job(inputs, path)


@call("NodeSet.lookup", ("table-10x", "text-keys"))
def lookup(inputs):
    tables = tables_of(inputs)
    nodes = build(*tables).node
    keys = tables.edges["src"]
    return Job(partial(nodes.lookup, keys.to_numpy()), Bytes(ids=keys.nbytes))


@call("NodeTask.from_table", ("table-10x", "text-keys"))
def task_from_table(inputs):
    tables = tables_of(inputs)
    seeds = tables.nodes.select(["id"])
    run = partial(gf.NodeTask.from_table, build(*tables), seeds, gf.Neighbors(FANOUTS), key="id")
    return Job(run, size_of(seeds))


def new_rows(inputs, count):
    """Some new nodes, each with an edge from an old one."""
    old = tables_of(inputs).nodes[:count]
    keys = [f"new-{at}" if inputs.shape.text_keys else -1 - at for at in range(count)]
    nodes = old.set_column(0, "id", pa.array(keys))
    return Tables(nodes, pa.table({"src": old["id"], "dst": nodes["id"]}))


@call("Graph.extended", TABLES)
def extended(inputs):
    tables = tables_of(inputs)
    graph = build(*tables)
    new = new_rows(inputs, inputs.nodes.size // 8)
    return Job(lambda: graph.extended({"node": new.nodes}, {"edge": new.edges}), tables.size)


@call("Loader.take_new", TABLES)
def take_new(inputs):
    """One request. Its cost must not grow with the graph."""
    loader = gf.Loader(gf.NodeTask(build(*tables_of(inputs)), None, gf.Neighbors(FANOUTS)), 1)
    new = new_rows(inputs, 1)
    run = partial(loader.take_new, new.nodes.to_pylist(), edges={"edge": new.edges.to_pylist()})
    return Job(lambda: touch(run()), bytes_of(run()))
