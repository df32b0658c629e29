"""Train GraphSAGE in PyG on Cora, from sampled batches.

python examples/cora_sage_pyg.py path/to/cora
"""

import argparse

import torch
import torch.nn.functional as F
from cora import WORDS, read_cora
from torch_geometric.nn import GraphSAGE

import graphfeed as gf


@torch.no_grad()
def accuracy(model, loader):
    model.eval()
    hits = [
        model(data.x, data.edge_index)[data.seed_index].argmax(1) == data.seed_label
        for data in loader
    ]
    return torch.cat(hits).float().mean().item()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("--epochs", type=int, default=40)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    torch.manual_seed(args.seed)

    graph, splits = read_cora(args.folder)

    def loader(split, fanouts, batch_size, **options):
        task = gf.NodeTask(graph, splits[split], gf.Neighbors(fanouts), labels="y")
        return gf.Loader(task, batch_size, transform=gf.to_pyg, seed=args.seed, **options)

    train = loader("train", [10, 10], 35, shuffle=True)
    dev, test = loader("dev", [-1, -1], 500), loader("test", [-1, -1], 500)

    model = GraphSAGE(WORDS, 64, num_layers=2, out_channels=7, dropout=0.5)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.005, weight_decay=5e-4)
    best, best_weights = -1, None
    for epoch in range(args.epochs):
        model.train()
        for data in train:
            out = model(F.dropout(data.x, 0.5), data.edge_index)
            loss = F.cross_entropy(out[data.seed_index], data.seed_label)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        if (score := accuracy(model, dev)) > best:
            best, best_weights = score, {k: v.clone() for k, v in model.state_dict().items()}
        if epoch % 10 == 9:
            print(f"epoch {epoch + 1}: loss {loss.item():.3f}, dev accuracy {score:.1%}")
    model.load_state_dict(best_weights)
    print(f"test accuracy {accuracy(model, test):.1%} (full-batch GCN, published: 81.5%)")


if __name__ == "__main__":
    main()
