"""`graphfeed sample`."""

import time
from pathlib import Path
from typing import Annotated, Any

import typer

import graphfeed as gf
from graphfeed.arrays.checks import one_of
from graphfeed.cli.cluster import Scheduler, connected
from graphfeed.cli.output import AsJson, out, print_json
from graphfeed.cli.sampling import (
    SeedSet,
    Timeless,
    Withhold,
    as_fanouts,
    node_task,
    seed_set,
)
from graphfeed.records.tfgnn.unigraph import read_seeds, unigraph_task
from graphfeed.store.publish import staging_beside


def sample(
    source: Annotated[Path, typer.Argument(help="A store, or a unigraph schema (.pbtxt).")],
    output: Annotated[Path, typer.Option("--out", "-o", help="A file, or NAME@N for N shards.")],
    fanouts: Annotated[
        str | None, typer.Option(help="Edges a node for each hop, such as 10,10.")
    ] = None,
    spec: Annotated[
        Path | None, typer.Option(help="A TF-GNN sampling spec, in place of --fanouts.")
    ] = None,
    record_format: Annotated[str, typer.Option("--format", help="tfgnn or agl.")] = "tfgnn",
    node_set: SeedSet = None,
    seeds: Annotated[
        Path | None, typer.Option(help="A table with an id column. Default: every node.")
    ] = None,
    labels: Annotated[
        str | None, typer.Option(help="The node column that holds the labels.")
    ] = None,
    withhold: Withhold = None,
    timeless: Timeless = None,
    direction: Annotated[
        str | None, typer.Option(help="Default: out for tfgnn, in for agl.")
    ] = None,
    compression: Annotated[str | None, typer.Option(help="For tfgnn: gzip or zlib.")] = None,
    drop_bad_rows: Annotated[
        bool, typer.Option("--drop-bad-rows", help="Drop and count bad rows of unigraph tables.")
    ] = False,
    seed: Annotated[int, typer.Option(help="The key to every random choice.")] = 0,
    scheduler: Scheduler = None,
    as_json: AsJson = False,
) -> None:
    """Sample a subgraph round each seed, and write them as TF-GNN or AGL records."""
    tfgnn = one_of(record_format, ("tfgnn", "agl"), "--format") == "tfgnn"
    if (fanouts is None) == (spec is None) or (spec and (node_set or labels or direction)):
        raise ValueError("give --fanouts, or else --spec, which says its own set and direction")
    options = {"withhold": withhold, "timeless": timeless}
    if spec and any(options.values()):
        raise ValueError("--withhold and --timeless go with --fanouts, not --spec")
    if compression and not tfgnn:
        raise ValueError("AGL's cells are always compressed; leave --compression out")
    bad_rows = "drop" if drop_bad_rows else "error"
    began, unigraph = time.perf_counter(), source.is_file()
    with (
        connected(scheduler) as client,
        staging_beside(output.absolute().with_name("graph")) as folder,
    ):
        if unigraph:
            graph = gf.read_unigraph(
                source, out=folder / "tables/graph.gf", bad_rows=bad_rows, client=client
            )
        else:
            graph = stored = gf.open(source)
            if stored.partitions:  # else each worker maps all of it, and asks no other
                graph = gf.open(source, client=client)
        if fanouts is None:
            task = unigraph_task(
                graph, gf.read_sampling_spec(spec), seeds, source if unigraph else None
            )
        else:
            name = seed_set(graph, node_set)
            sampler = gf.Neighbors(
                as_fanouts(fanouts), direction=direction or ("out" if tfgnn else "in")
            )
            rows = None if seeds is None else read_seeds(seeds, {"id": graph.nodes[name]})[0][0]
            task = node_task(graph, name, rows, sampler, labels=labels, **options)
        if tfgnn:
            gf.write_tfgnn(task, output, seed=seed, compression=compression, client=client)
        else:
            gf.write_agl(task, output, seed=seed, client=client)
    result: dict[str, Any] = {
        "records": len(task),
        "out": str(output),
        "seconds": time.perf_counter() - began,
    }
    if as_json:
        return print_json(result)
    out.print(
        f"Wrote {len(task):,} records to {output} in {result['seconds']:.1f} s", soft_wrap=True
    )
