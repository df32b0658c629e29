"""Polars for the join and SciPy for the index, as people do it by hand."""

import numpy as np
import polars as pl
import scipy.sparse

from benchmarks.measure import median_run
from benchmarks.workloads import table


def tables(workload, how):
    def run():
        nodes = pl.read_parquet(table(workload, "nodes"))
        edges = pl.scan_parquet(table(workload, "edges"))
        if how == "enum":
            edges = edges.select(pl.all().cast(pl.Enum(nodes["id"])).to_physical())
        else:
            for end in ("src", "dst"):
                rows = nodes.lazy().with_row_index("row").rename({"id": end})
                edges = edges.join(rows, on=end, how="left", maintain_order="left")
                edges = edges.drop(end).rename({"row": end})
        pairs = edges.collect(engine="in-memory" if how == "join" else "streaming")
        ends = tuple(pairs[end].to_numpy().view(np.int32) for end in ("dst", "src"))
        ids = np.arange(len(pairs), dtype=np.int32)
        entries = scipy.sparse.coo_array((ids, ends), shape=(len(nodes), len(nodes)))
        entries.has_canonical_format = True  # keeps parallel edges, and saves SciPy a sort
        return {"nodes": len(nodes), "edges": entries.tocsr().nnz}

    return median_run(run)
