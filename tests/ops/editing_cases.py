"""Graphs and batches with all that an edit must carry along."""

import numpy as np

import graphfeed as gf


def full_graph(rng):
    """Typed and timed sets in a few components, some undirected or reversed, with keys and refs."""
    count = int(rng.choice([1, 1, 2, 4]))
    node_sizes = {name: rng.integers(1, 5, count) for name in "ab"[: rng.integers(1, 3)]}
    edge_sizes = {name: rng.integers(0, 7, count) for name in "ef"[: rng.integers(1, 3)]}
    reverses = {name: f"rev_{name}" for name in edge_sizes if rng.random() < 0.4}
    sizes = node_sizes | edge_sizes | {rev: edge_sizes[name] for name, rev in reverses.items()}

    def rows_of(target, homes):
        """A row of `target` in each of these components, or -1 where it has none."""
        room = sizes[target][homes]
        starts = (sizes[target].cumsum() - sizes[target])[homes]
        return np.where(room > 0, starts + rng.integers(0, np.maximum(room, 1)), -1)

    def fields(name):
        homes = np.arange(count).repeat(sizes[name])
        target = str(rng.choice(list(sizes)))
        lengths = rng.integers(0, 3, len(homes))
        data = {
            "x": rng.random((len(homes), 2), np.float32),
            "t": rng.integers(0, 2, len(homes)),
            "list": gf.Ragged(rng.integers(0, 9, lengths.sum()), np.r_[0, lengths.cumsum()]),
            "ref": rows_of(target, homes),
        }
        time = "t" if rng.random() < 0.5 else None
        return homes, {"data": data, "time": time, "sizes": sizes[name], "refs": {"ref": target}}

    nodes = {}
    for name in node_sizes:
        homes, options = fields(name)
        nodes[name] = gf.NodeSet(len(homes), keys=100 + rng.permutation(len(homes)), **options)
    edges = {}
    for name in edge_sizes:
        homes, options = fields(name)
        src_set, dst_set = map(str, rng.choice(list(nodes), 2))
        edges[name] = gf.EdgeSet(
            src_set,
            rows_of(src_set, homes),
            dst_set,
            rows_of(dst_set, homes),
            reverse=reverses.get(name),
            undirected=bool(src_set == dst_set and rng.random() < 0.5),
            **options,
        )
    return gf.Graph(nodes, edges, {"c": rng.random(count)})


def all_writable(batch):
    arrays = [rows.ids for rows in batch.sets.values()]
    for rows in batch.tables():
        arrays += [getattr(rows, name) for name in rows.MAIN_ARRAYS]
        arrays += [array for column in rows.columns.values() for array in column.arrays()]
    return all(array.flags.writeable for array in arrays)
