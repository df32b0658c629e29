"""graphfeed's own loader with `to_pyg`, on the same `Data`: what a drop-in is held to."""

import graphfeed as gf
from benchmarks.measure import BATCH_SIZE, forever
from benchmarks.sides.ours import count_data
from benchmarks.sides.pyg_data import data_of
from benchmarks.workloads import load


def drop_in(workload, fanouts, features=False, link=False):
    graph, sampler = gf.from_pyg(data_of(workload, features)), gf.Neighbors(fanouts)
    if link:
        task = gf.LinkTask(graph, load("large-extras", "pairs"), sampler, negatives=gf.Negatives(1))
    else:
        task = gf.NodeTask(graph, None, sampler)
    loader = gf.Loader(task, BATCH_SIZE, shuffle=True, threads=2, transform=gf.to_pyg)
    return map(count_data, forever(loader))
