"""The commands, run in this process: the time to start Python is not counted."""

import contextlib
import io
import json
from functools import partial

import ase.io
import pyarrow as pa
import pyarrow.parquet as pq

import graphfeed as gf
from benchmarks.sweep.calls.converters import atoms_of
from benchmarks.sweep.calls.features import CUTOFF
from benchmarks.sweep.calls.records import examples_of
from benchmarks.sweep.calls.tables import files_of, tables_of
from benchmarks.sweep.jobs import Bytes, Job, bytes_of, call, ids
from benchmarks.sweep.shapes import DENSE, GRAPHS, PLAIN, SMALL_GRAPHS, TABLES, TYPED, UNEVEN, WHOLE
from graphfeed.cli.main import app

ATOMS_SHARE = 10  # ASE is slow to write, so its file gets this fraction of the molecules


def command(*words):
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        code = app([str(word) for word in words], standalone_mode=False)
    if code:
        raise RuntimeError(f"the command ended with exit code {code}")


@call("graphfeed check", GRAPHS + WHOLE)
def check(inputs):
    return Job(partial(command, "check", inputs.store), bytes_of(inputs.graph))


@call("graphfeed info", GRAPHS + WHOLE)
def info(inputs):
    return Job(partial(command, "info", inputs.store), bytes_of(inputs.graph))


@call("graphfeed show", PLAIN + TYPED + SMALL_GRAPHS)
def show(inputs):
    """It opens the store, which checks its files, and draws one example."""
    example = ["--set", inputs.node_set, "--seed", inputs.seeds[0]]
    if inputs.is_whole:
        example = ["--graphs", 0]
    run = partial(command, "show", inputs.store, *example, "-o", inputs.new_path(".svg"))
    return Job(run, bytes_of(inputs.graph))


@call("graphfeed sample", PLAIN + TYPED + DENSE + UNEVEN)
def sample(inputs):
    seeds = inputs.new_path(".parquet")
    pq.write_table(pa.table({"id": inputs.seeds[: inputs.batch_size]}), seeds)
    words = ["sample", inputs.store, "--fanouts", "10,10", "--direction", "in"]
    words += ["--set", inputs.node_set, "--seeds", seeds, "-o", inputs.new_folder() / "records"]
    _, written = examples_of(inputs)
    # Opening the store checks its files.
    return Job(partial(command, *words), written + bytes_of(inputs.graph))


@call("graphfeed build, YAML", TABLES)
def build(inputs):
    node_file, edge_file = files_of(inputs, ".parquet")
    nodes = {"path": node_file.name, "key": "id"}
    edges = {"path": edge_file.name, "src": "src", "dst": "dst"}
    listed = inputs.new_path(".yaml")
    listed.write_text(json.dumps({"nodes": {"node": nodes}, "edges": {"edge": edges}}))
    run = partial(command, "build", listed, "-o", inputs.new_path(".gf"))
    return Job(run, tables_of(inputs).size)


@call("graphfeed build, edge table", ("table-10x", "text-keys"))
def build_edges(inputs):
    _, edge_file = files_of(inputs, ".csv")
    words = ["build", edge_file, "--src", "src", "--dst", "dst", "-o", inputs.new_path(".gf")]
    return Job(partial(command, *words), Bytes(ids=tables_of(inputs).edges.nbytes))


@call("graphfeed build, atoms", WHOLE)
def build_atoms(inputs):
    path = inputs.new_path(".extxyz")
    ase.io.write(path, atoms_of(inputs)[::ATOMS_SHARE])
    store = inputs.new_path(".gf")
    run = partial(command, "build", path, "--cutoff", CUTOFF, "-o", store)
    run()
    graph = gf.open(store)
    size = ids(4 * graph.node.size + 2 * graph.edge.size)
    return Job(run, size, constructors=partial(ase.io.read, path, ":"))
