"""Recommend movies on MovieTweetings, split by time, beside a popularity baseline.

    python examples/recommend_movies_pyg.py path/to/movietweetings-100k

Each held-out rating is ranked against 100 movies that its user never rates. The model sees only
what
happened before the rating, and nothing from the held-out period.
"""

import argparse
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch_geometric.nn import SimpleConv
from torch_geometric.utils import scatter

import graphfeed as gf

WIDTH, NEGATIVES, DAY = 32, 100, 86_400
AGES = torch.tensor([1, 3, 7, 14, 30, 60]) * DAY


def read_movies(folder):
    movies, ratings = Path(folder) / "movies.dat", Path(folder) / "ratings.dat"
    return gf.from_tables(
        nodes={"movie": gf.NodeTable(movies, key=0, columns=[])},
        edges={
            "rated": gf.EdgeTable(
                ratings, ("user", 0), ("movie", 1), columns=[], time=3, reverse="rated_by"
            ),
            "describes": gf.EdgeTable(
                movies, ("movie", 0), ("genre", 2), columns=[], dst_sep="|", reverse="has"
            ),
        },
    )


class Recommender(torch.nn.Module):
    """A movie is its genres and how lately it was rated; a user is the movies that they rated."""

    def __init__(self, genres):
        super().__init__()
        self.genre = torch.nn.Embedding(genres, WIDTH)
        self.mean = SimpleConv("mean")
        self.movie = torch.nn.Linear(WIDTH + len(AGES) + 1, WIDTH)
        self.score = torch.nn.Sequential(
            torch.nn.Linear(3 * WIDTH, WIDTH), torch.nn.ReLU(), torch.nn.Linear(WIDTH, 1)
        )

    def forward(self, data):
        sizes = {name: data[name].num_nodes for name in data.node_types}
        rated = data["user", "rated", "movie"]
        # Ages count back from the newest rating in sight, which does not drift after the cut.
        homes = data["movie"].batch[rated.edge_index[1]]
        age = scatter(rated.time, homes, reduce="max")[homes] - rated.time
        buckets = F.one_hot(torch.bucketize(age, AGES), len(AGES) + 1).float()
        recent = scatter(buckets, rated.edge_index[1], dim_size=sizes["movie"]).log1p()
        genres = self.gather(self.genre(data["genre"].n_id), data["has"], sizes["movie"])
        movies = self.movie(torch.cat([genres, recent], 1)).relu()
        users = self.gather(movies, data["rated_by"], sizes["user"])
        user, movie = users[rated.seed_index[0]], movies[rated.seed_index[1]]
        return self.score(torch.cat([user, movie, user * movie], 1)).squeeze(1)

    def gather(self, sources, edges, count):
        return self.mean((sources, None), edges.edge_index, size=(len(sources), count))


def by_example(scores, seeds):
    """A row per positive: its score, then those of its negatives."""
    count = len(seeds.input_id)
    return torch.cat([scores[:count, None], scores[count:].view(count, -1)], 1)


def report(name, rows):
    rows = torch.cat(rows)
    ranks = 1 + (rows[:, 1:] > rows[:, :1]).sum(1) + (rows[:, 1:] == rows[:, :1]).sum(1) / 2
    print(f"{name}: MRR {(1 / ranks).mean():.3f}, hits@10 {(ranks <= 10).float().mean():.3f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("--steps", type=int, default=300)
    args = parser.parse_args()
    torch.manual_seed(0)

    split = gf.split_links(read_movies(args.folder), "rated", val=0, test=0.05, by="time")
    graph = split.graph
    hops = [{"rated": 60, "rated_by": 10, "has": -1}, {"has": -1}]
    sampler = gf.Neighbors(hops, strategy="latest")

    def loader(part, negatives, **options):
        task = gf.LinkTask(graph, part, sampler, negatives=gf.Negatives(negatives))
        return gf.Loader(task, 128, transform=gf.to_pyg, **options)

    model = Recommender(graph.nodes["genre"].size)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    for step, data in zip(range(args.steps), loader(split.train, 10, shuffle=True), strict=False):
        rows = by_example(model(data), data["rated"])
        loss = F.cross_entropy(rows, torch.zeros(len(rows), dtype=torch.long))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if step % 100 == 99:
            print(f"step {step + 1}: loss {loss.item():.3f}")

    counts = torch.from_numpy(np.bincount(split.train.dst, minlength=graph.nodes["movie"].size))
    learned, popular = [], []
    with torch.no_grad():
        for data in loader(split.test, NEGATIVES):
            seeds = data["rated"]
            learned.append(by_example(model(data), seeds))
            popular.append(by_example(counts[data["movie"].n_id[seeds.seed_index[1]]], seeds))
    report("popularity", popular)
    report("graph model", learned)


if __name__ == "__main__":
    main()
