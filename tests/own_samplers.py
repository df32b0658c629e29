"""Samplers as users write them. They are in a module of their own so that they pickle."""

from dataclasses import dataclass

import numpy as np

import graphfeed as gf


class Careless(gf.Sampler):
    """Asks for the whole graph: every node, and every edge by its id or by `edges=None`."""

    def __init__(self, lists_edges, **options):
        super().__init__(**options)
        self.lists_edges = lists_edges

    def sample(self, graph, seeds, rng):
        def everything(sets):
            return {name: np.tile(rng.permutation(rows.size), 2) for name, rows in sets.items()}

        lists_edges = rng.random() < 0.5 if self.lists_edges == "some" else self.lists_edges
        return gf.Sample(everything(graph.nodes), everything(graph.edges) if lists_edges else None)


@dataclass(frozen=True)
class Hops(gf.Sampler):
    """Some hops over every edge set, with the drawn edges or with all among the nodes."""

    fanouts: tuple = (2, 2)
    induced: bool = True
    disjoint: bool = False
    direction: str = "in"

    def sample(self, graph, seeds, rng):
        nodes = {name: list(seeds.get(name, ())) for name in graph.nodes}
        edges = {name: [] for name in graph.edges}
        for fanout in self.fanouts:
            for name, rows in graph.edges.items():
                near = rows.dst_set if self.direction == "in" else rows.src_set
                options = {"edge_set": name, "direction": self.direction}
                drawn = graph.neighbors(np.unique(nodes[near]), fanout, rng=rng, **options)
                nodes[rows.src_set].extend(drawn.src)
                nodes[rows.dst_set].extend(drawn.dst)
                edges[name].extend(drawn.ids)
        return gf.Sample(nodes, None if self.induced else edges)


class Calls(gf.Sampler):
    """Whatever a function picks. It never calls the constructor of `gf.Sampler`."""

    def __init__(self, function, **options):
        self.function = function
        vars(self).update(options)

    def sample(self, graph, seeds, rng):
        return self.function(graph, seeds, rng)
