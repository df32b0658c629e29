"""`graphfeed sample`."""

import time
from pathlib import Path
from typing import Annotated, Any, cast

import typer

import graphfeed as gf
from graphfeed.arrays.checks import one_of
from graphfeed.cli.cluster import Scheduler, connected
from graphfeed.cli.output import AsJson, naming_flags, out, print_json
from graphfeed.cli.sampling import (
    FLAGS,
    ExampleFlags,
    SamplerFlags,
    Sampling,
    Withhold,
    all_history,
)
from graphfeed.records.tfgnn.tfrecord import Compression
from graphfeed.records.tfgnn.unigraph import read_seeds, unigraph_task
from graphfeed.remote.url import Location, as_location
from graphfeed.store.publish import staging_beside
from graphfeed.tasks.examples import KnownRows


def sample(
    source: Annotated[str, typer.Argument(help="A store, or a unigraph schema (.pbtxt).")],
    output: Annotated[str, typer.Option("--out", "-o", help="A file, or NAME@N for N shards.")],
    flags: SamplerFlags,
    examples: ExampleFlags,
    spec: Annotated[
        str | None, typer.Option(help="A TF-GNN sampling spec, in place of a sampler.")
    ] = None,
    record_format: Annotated[str, typer.Option("--format", help="tfgnn or agl.")] = "tfgnn",
    seeds: Annotated[
        str | None, typer.Option(help="A table with an id column. Default: every node.")
    ] = None,
    labels: Annotated[
        str | None, typer.Option(help="The node or edge column that holds the labels.")
    ] = None,
    withhold: Withhold = None,
    compression: Annotated[str | None, typer.Option(help="For tfgnn: gzip or zlib.")] = None,
    drop_bad_rows: Annotated[
        bool, typer.Option("--drop-bad-rows", help="Drop and count bad rows of unigraph tables.")
    ] = False,
    seed: Annotated[int, typer.Option(help="The key to every random choice.")] = 0,
    scheduler: Scheduler = None,
    as_json: AsJson = False,
) -> None:
    """Sample a subgraph round each seed, and write them as TF-GNN or AGL records.

    The default --direction is out for tfgnn, and in for agl.
    """
    is_tfgnn = one_of(record_format, ("tfgnn", "agl"), "--format") == "tfgnn"
    sampling = None
    if spec is None:
        sampling = Sampling(flags, examples, None, "out" if is_tfgnn else "in")
        if seeds is not None and sampling.links is not None:
            raise ValueError("with --links the examples are that set's edges; leave --seeds out")
    elif flags.given() or examples.given().keys() - {"timeless"} or labels:
        raise ValueError("give --fanouts, or else --spec, which says its own set and direction")
    if compression and not is_tfgnn:
        raise ValueError("AGL's cells are always compressed; leave --compression out")
    graph_place = as_location(source)
    records = as_location(output)
    began = time.perf_counter()
    with (
        connected(scheduler) as client,
        staging_beside(records.absolute().with_name("graph")) as scratch,
    ):
        graph = _open_graph(graph_place, scratch, drop_bad_rows, client)
        if sampling is None:
            schema = graph_place if graph_place.is_file() else None
            task = _spec_task(graph, spec, seeds, schema, withhold, examples.timeless)
        else:
            task = _task(graph, sampling, seeds, labels=labels, withhold=withhold)
        if is_tfgnn:
            codec = cast(Compression | None, compression)  # the writer checks it
            gf.write_tfgnn(task, records, seed=seed, compression=codec, client=client)
        else:
            gf.write_agl(task, records, seed=seed, client=client)
    seconds = time.perf_counter() - began
    if as_json:
        print_json({"records": len(task), "out": str(records), "seconds": seconds})
    else:
        out.print(f"Wrote {len(task):,} records to {records} in {seconds:.1f} s", soft_wrap=True)


def _open_graph(source: Location, scratch: Path, drop_bad_rows: bool, client: Any) -> gf.Graph:
    """A store, or the graph of a unigraph schema, which is built in `scratch`."""
    if source.is_file():
        return gf.read_unigraph(
            source,
            out=scratch / "tables/graph.gf",
            bad_rows="drop" if drop_bad_rows else "error",
            client=client,
        )
    graph = gf.open(source)
    # Without partitions each worker maps all of the store, and asks no other.
    return gf.open(source, client=client) if graph.partitions else graph


def _task(graph: gf.Graph, sampling: Sampling, seeds: str | None, **options: Any) -> gf.Task:
    if sampling.links is not None:
        return sampling.link_task(graph, sampling.edges_as_pairs(graph, slice(None)), **options)
    nodes = graph.nodes[sampling.seed_set(graph)]
    ids = None if seeds is None else KnownRows(read_seeds(seeds, {"id": nodes}).rows["id"])
    if sampling.has_clusters:
        return sampling.cluster_task(graph, sampling.parts(graph), ids, **options)
    return sampling.node_task(graph, ids, **options)


def _spec_task(
    graph: gf.Graph,
    spec: str | None,
    seeds: str | None,
    schema: Location | None,
    withhold: list[str] | None,
    timeless: list[str] | None,
) -> gf.Task:
    """As with --fanouts, seeds without times of their own see all of the graph's history."""
    sampler = gf.read_sampling_spec(spec)
    seeds_have_times = any(
        nodes.time for name, nodes in graph.nodes.items() if name == sampler.seed_set
    )
    with naming_flags(FLAGS):
        return unigraph_task(
            graph,
            sampler,
            seeds,
            schema,
            time=None if seeds_have_times else all_history(graph),
            withhold=withhold,
            timeless=timeless or (),
        )
