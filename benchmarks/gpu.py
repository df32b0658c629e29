"""An epoch of GraphSAGE, fed by a loader, beside the model alone on batches that are ready.

python -m benchmarks.gpu [--device cuda] [--workload large] [--budget 250MB]
"""

import argparse
import itertools
import statistics
import time

import torch
import torch.nn.functional as F
from torch_geometric.nn import GraphSAGE

import graphfeed as gf
from benchmarks import workloads
from benchmarks.measure import BATCH_SIZE
from benchmarks.sides.ours import in_memory

TARGET, CLASSES, READY_BATCHES = 1.2, 47, 8


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--workload", default="large", choices=["large", "small"])
    parser.add_argument("--seeds", type=int, default=196_615, help="ogbn-products has so many")
    parser.add_argument("--budget", default="250MB", help="for the cache of the hottest rows")
    args = parser.parse_args()
    workloads.prepare(args.workload)
    graph, device = in_memory(args.workload), torch.device(args.device)
    model = GraphSAGE(graph.node["x"].shape[1], 256, 3, CLASSES).to(device)
    optimizer = torch.optim.Adam(model.parameters())

    def loader(source):
        seeds = torch.arange(args.seeds) % source.node.size
        task = gf.NodeTask(source, seeds, gf.Neighbors([15, 10, 5]), labels=seeds % CLASSES)
        return gf.Loader(task, BATCH_SIZE, shuffle=True, device=device, transform=gf.to_pyg)

    def epoch(batches):
        began = time.perf_counter()
        for data in batches:
            out = model(  # each layer works on only the hops that it needs
                data.x,
                data.edge_index,
                num_sampled_nodes_per_hop=data.num_sampled_nodes,
                num_sampled_edges_per_hop=data.num_sampled_edges,
            )
            optimizer.zero_grad()
            F.cross_entropy(out[data.seed_index], data.seed_label).backward()
            optimizer.step()
        getattr(torch, device.type).synchronize(device)
        return time.perf_counter() - began

    def median(batches):
        return statistics.median([epoch(batches) for _ in range(4)][1:])

    plain = loader(graph)
    ready = list(itertools.islice(plain, READY_BATCHES))
    alone = median([ready[at % len(ready)] for at in range(len(plain))])
    name = torch.cuda.get_device_name(device) if device.type == "cuda" else device
    print(
        f"{name}, {plain.threads} threads\n\n| Features | Epoch | Of the model alone "
        "|\n|---|--:|--:|"
    )
    print(f"| batches ready on the device | {alone:.2f} s | |")
    for title, source in {
        "on the host": lambda: graph,
        f"the hottest {args.budget} cached": lambda: gf.cache_on_device(
            graph, device, budget=args.budget
        ),
        "all cached": lambda: gf.cache_on_device(graph, device),
    }.items():
        seconds = median(loader(source()))
        print(f"| {title} | {seconds:.2f} s | {seconds / alone:.2f} (target {TARGET}) |")


if __name__ == "__main__":
    main()
