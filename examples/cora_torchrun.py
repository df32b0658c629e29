"""Train GraphSAGE on several ranks that share one store, with a checkpoint after every step.

torchrun --nproc-per-node 2 --master-addr 127.0.0.1 examples/cora_torchrun.py path/to/cora work

Run it again after a kill, and it goes on from the last step with the same losses.
"""

import argparse
from pathlib import Path

import torch
import torch.distributed as dist
import torch.nn.functional as F
from cora import WORDS, read_cora
from torch.nn.parallel import DistributedDataParallel
from torch_geometric.nn import GraphSAGE

import graphfeed as gf


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("work", type=Path, help="a folder for the store and the checkpoint")
    parser.add_argument("--epochs", type=int, default=10)
    parser.add_argument("--seeds", type=int, default=139, help="any count will do")
    parser.add_argument("--stop-after", type=int, help="steps, as if the job were killed")
    args = parser.parse_args()
    dist.init_process_group("gloo")
    rank, store, saved = dist.get_rank(), args.work / "cora.gf", args.work / "checkpoint.pt"
    if rank == 0 and not store.exists():
        read_cora(args.folder)[0].save(store)
    dist.barrier()

    task = gf.NodeTask(gf.open(store), range(args.seeds), gf.Neighbors([10, 10]), labels="y")
    ranks = {"rank": rank, "world_size": dist.get_world_size()}
    loader = gf.Loader(task, 23, shuffle=True, transform=gf.to_pyg, **ranks)
    torch.manual_seed(0)
    model = DistributedDataParallel(GraphSAGE(WORDS, 64, num_layers=2, out_channels=7))
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    parts, steps = {"model": model, "optimizer": optimizer, "loader": loader}, 0
    if saved.exists():
        for name, state in torch.load(saved, weights_only=True).items():
            parts[name].load_state_dict(state)

    place = loader.state_dict()
    for epoch in range(place["epoch"] + (place["step"] == len(loader)), args.epochs):
        for data in loader:
            # A rank with no seeds left still steps, on a batch whose seed_index is empty.
            out = model(data.x, data.edge_index)[data.seed_index]
            loss = F.cross_entropy(out, data.seed_label, reduction="sum")
            totals = torch.tensor([loss.item(), len(out)])
            dist.all_reduce(totals)
            optimizer.zero_grad()
            (loss * ranks["world_size"] / totals[1]).backward()  # DDP averages over the ranks
            optimizer.step()
            if rank == 0:
                print(f"epoch {epoch}: {totals[1]:.0f} seeds, loss {totals[0] / totals[1]:.8f}")
                torch.save({n: part.state_dict() for n, part in parts.items()}, f"{saved}.new")
                Path(f"{saved}.new").replace(saved)
            if (steps := steps + 1) == args.stop_after:
                return


if __name__ == "__main__":
    main()
    dist.destroy_process_group()
