"""Read TF-GNN records as a task."""

import json
import os
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from graphfeed.arrays.checks import named
from graphfeed.arrays.columns import Column
from graphfeed.arrays.dense import INT32, INT64, offsets_of, owners_of
from graphfeed.arrays.ragged import Ragged
from graphfeed.graph.batch import Batch
from graphfeed.graph.edges import EdgeSet
from graphfeed.graph.nodes import NodeSet
from graphfeed.graph.refs import ABSENT, innermost, spread, with_shifted_refs
from graphfeed.graph.rows import Context
from graphfeed.graph.seeds import SeedKind, Seeds
from graphfeed.kernels.jit import Array
from graphfeed.records import protos, wire
from graphfeed.records.shards import shard_paths
from graphfeed.records.task import RecordTask
from graphfeed.records.tfgnn.features import NOTE, Feature, as_columns, decoded, listed
from graphfeed.records.tfgnn.readout import READOUT, seeds_from_readout
from graphfeed.records.tfgnn.tfrecord import Records
from graphfeed.records.tfgnn.write import SCHEMA_FILE, prefix_of

Table = tuple[str, str]  # "context", "nodes" or "edges"; and the set's name


class TfgnnRecords(RecordTask):
    """See `read_tfgnn`."""

    def __init__(
        self, records: Records, schema: Any, prefix: str, labels: str | None, readout: bool
    ) -> None:
        self._records, self.schema, self._readout = records, schema, readout
        entries = {("context", ""): schema.context}
        for part in ("nodes", "edges"):
            sets = getattr(schema, f"{part[:-1]}_sets")
            entries |= {(part, name): sets[name] for name in sorted(sets)}
        self._features = {
            table: {n: Feature.of(entry.features[n], n) for n in sorted(entry.features)}
            for table, entry in entries.items()
        }
        self._prefixes = {table: prefix + prefix_of(*table) for table in entries}
        self._ends = {
            name: (each.source, each.target) for name, each in sorted(schema.edge_sets.items())
        }
        for name, ends in self._ends.items():
            if name in schema.node_sets:
                raise ValueError(
                    f"the schema has a node set and an edge set called {name!r}; rename one"
                )
            for end in ends:
                named(dict(schema.node_sets), end, "node set")
        keys = []
        for table, features in self._features.items():
            keys += [
                key
                for name, each in features.items()
                for key in each.keys(self._prefixes[table] + name)
            ]
            keys += [
                self._prefixes[table] + key
                for key in {"nodes": ["#size"], "edges": ["#size", "#source", "#target"]}.get(
                    table[0], ()
                )
            ]
        self._keys = wire.MapKeys(list(dict.fromkeys(keys)))
        note = schema.node_sets[READOUT].description if READOUT in schema.node_sets else ""
        self._link = json.loads(note[len(NOTE) :]).get("link") if note.startswith(NOTE) else None
        self._root = next((name for name in schema.info.root_set if name in schema.node_sets), None)
        full = schema.info.graph_type == protos.ENUMS["GraphType"]["FULL"]
        self._whole = full and self._root is None  # a record is a whole graph, not a sample
        self._labels, self.example_bytes = labels, records.nbytes / max(len(records), 1)
        self.fetch(np.empty(0, INT64))  # a wrong name for the labels is refused now

    def __len__(self) -> int:
        return len(self._records)

    def _sizes_of(
        self, found: dict[str, wire.Messages], records: int
    ) -> tuple[dict[str, Array], Array]:
        """Each set's rows per component, and each record's first component."""
        lists = {
            name: (own := found[prefix + "#size"], *listed(own, np.int64))
            for (part, name), prefix in self._prefixes.items()
            if part != "context"
        }
        counts = np.ones(records, INT64)
        for _, _, offsets in lists.values():
            counts = np.maximum(counts, offsets[1:] - offsets[:-1])
        firsts, sizes = offsets_of(counts), {}
        for name, (own, values, offsets) in lists.items():
            sizes[name] = own.sizes(values, offsets)
            if len(values) != firsts[-1]:  # a set that is left out is empty
                given = np.diff(offsets)
                own.require((given == counts) | (given == 0), "the sets differ in components")
                sizes[name] = np.zeros(firsts[-1], INT64)
                sizes[name][(given > 0).repeat(counts)] = values
            if sizes[name].sum() > wire.MOST_RECORD_ROWS:
                own.sizes(np.diff(offsets_of(sizes[name])[firsts]))
                own.require(
                    sizes[name].cumsum()[firsts[1:] - 1] < 2**31, "the batch has over 2**31 rows"
                )
        return sizes, firsts

    def fetch(self, examples: Array) -> tuple[Batch, Array]:
        """The batch of these records, and where each one's components start."""
        found = self._records.fetch(examples).field(1).entries(1, self._keys)
        sizes, firsts = self._sizes_of(found, len(examples))
        count, starts = int(firsts[-1]), {name: offsets_of(each) for name, each in sizes.items()}
        bounds = {name: each[firsts] for name, each in starts.items()}
        sets: dict[str, dict[str, Any]] = {"nodes": {}, "edges": {}}
        for (part, name), features in self._features.items():
            prefix, own = self._prefixes[part, name], firsts if part == "context" else bounds[name]
            columns = as_columns(
                features,
                {key: decoded(found, prefix + key, each, own) for key, each in features.items()},
            )
            if part == "context":
                context = columns
                continue
            refs = {key: each.note["refs"] for key, each in features.items() if "refs" in each.note}
            fields: dict[str, Any] = {
                "sizes": sizes[name],
                "offsets": starts[name],
                "num_components": count,
                "refs": refs,
            }
            if part == "nodes":
                keys = columns.pop("#id").as_keys() if "#id" in columns and self._readout else None
                keys = keys.as_kind("text") if isinstance(keys, Ragged) else keys
                rows: Any = NodeSet.of(int(own[-1]), columns, keys=keys, **fields)
            else:
                for end, key, of in zip(
                    ("src", "dst"), ("#source", "#target"), self._ends[name], strict=True
                ):
                    local, offsets = listed(found[prefix + key], np.int64)
                    found[prefix + key].require_counts(offsets, own)
                    fields |= {
                        end: found[prefix + key].rows(local, offsets, bounds[of]),
                        f"{end}_set": of,
                    }
                    if count > len(examples):
                        inside = starts[of].searchsorted(fields[end], "right") - 1 == owners_of(
                            starts[name]
                        )
                        found[prefix + key].require(inside, "an edge leaves its component", offsets)
                rows = EdgeSet.of(int(own[-1]), columns, **fields)
            for key, of in refs.items():
                values, _ = innermost(columns[key])
                limits = spread(
                    np.diff(named(bounds, of, "set")).repeat(np.diff(own)), columns[key]
                )
                if (wrong := (values < ABSENT) | (values >= limits)).any():
                    record = spread(owners_of(own), columns[key])[wrong][0]
                    raise found[prefix + key].damaged(record, "an index is out of range")
            sets[part][name] = (
                with_shifted_refs(rows, {n: b[:-1] for n, b in bounds.items()}, np.diff(own))
                if refs
                else rows
            )
        by_component = examples.repeat(np.diff(firsts))
        seeds = (
            seeds_from_readout(sets["nodes"], sets["edges"], by_component, self._link)
            if self._readout
            else {}
        )
        if not seeds:
            seeds = self._plain_seeds(sets["nodes"], context, by_component, found)
        elif self._whole and "label" in context and self._labels in (None, "label"):
            # The graph has a label of its own, beside those of its nodes or edges.
            seeds = self._plain_seeds(sets["nodes"], context, by_component, found) | seeds
        elif self._labels is not None:
            self._move_labels(self._labels, seeds, sets["nodes"], context)
        seeds = {name: each.located(sets["nodes"], count) for name, each in seeds.items()}
        table = Context.of(count, context, ids=by_component)
        whole = "graph" in seeds
        return Batch.of(
            sets["nodes"], sets["edges"], table, seeds, disjoint=True, whole=whole
        ), firsts

    def _move_labels(
        self,
        name: str,
        seeds: dict[str, Seeds],
        nodes: dict[str, NodeSet],
        context: dict[str, Column],
    ) -> None:
        """From `_readout`, the seeds' own node set or the context, which then lack them."""
        owners: set[str | None] = set()  # the node sets that had them; None is the context
        for table, each in list(seeds.items()):
            end, of = next(iter(each.refs.items()))
            columns = each.columns
            if name in each:
                labels = columns.pop(name)
            elif end == "node" and name in nodes[of]:
                labels = nodes[of].column(name).take(each[end])
                owners.add(of)
            else:
                rows = nodes[of].component_of(each[end])
                labels = named(context, name, "feature for labels").take(rows)
                owners.add(None)
            options: dict[str, Any] = {
                "refs": each.refs,
                "keys": each.keys,
                "labelled": each.labelled,
            }
            seeds[table] = Seeds.of(each.kind, each.example, columns | {"label": labels}, **options)
        for owner in owners:
            if owner is None:
                del context[name]
            else:
                nodes[owner] = _without(nodes[owner], name)

    def _plain_seeds(
        self,
        nodes: dict[str, NodeSet],
        context: dict[str, Column],
        examples: Array,
        found: dict[str, wire.Messages],
    ) -> dict[str, Seeds]:
        """Without `_readout`: the first node of the root set, or else the whole graph."""
        name, columns, refs, keys = (
            "graph",
            {"graph": Column.of(np.arange(len(examples), dtype=INT32))},
            {},
            examples,
        )
        labels = self._labels or ("label" if "label" in context and self._readout else None)
        if self._root is not None and self._readout:
            name, root = self._root, nodes[self._root]
            if len(examples) and not root.sizes.all():
                raise ValueError(
                    f"{self._records.where(examples[root.sizes.argmin()])} has no root in {name!r}"
                )
            first = root.offsets[:-1].astype(INT32)
            columns, refs, keys = {"node": Column.of(first)}, {"node": name}, root.keys_of(first)
            if labels is not None and labels in root:
                columns["label"] = root.column(labels).take(first)
                nodes[name] = _without(root, labels)
                labels = None
        if labels is not None:
            columns["label"] = named(context, labels, "context feature")
            del context[labels]
        kind: SeedKind = "node" if refs else "graph"
        return {name: Seeds.of(kind, examples, columns, refs=refs, keys=keys)}


def _without(nodes: NodeSet, name: str) -> NodeSet:
    return nodes.with_only({key: column for key, column in nodes.columns.items() if key != name})


def read_tfgnn(
    path: str | os.PathLike[str],
    schema: Any = None,
    *,
    labels: str | None = None,
    prefix: str = "",
    readout: bool = True,
) -> TfgnnRecords:
    """TF-GNN records as a task. Checksums, lengths and indices are checked as they are read.

    Args:
        path: A file, or `name@N` for N shards; plain, gzip or zlib.
        schema: A path or a `GraphSchema`. The default is `graph_schema.pbtxt` beside the records.
        labels: The feature of `_readout`, the root set or the context that holds the labels, which
            is then kept out of the inputs. The default is `"label"` in `_readout` or the context.
        prefix: What every key starts with.
        readout: Turn `_readout` into seeds, and `#id` into keys. False keeps every set as it is.
    """
    if Path(path).expanduser().is_dir():
        raise IsADirectoryError(f"{path} is a folder; name a file in it, or shards as name@N")
    schema = shard_paths(path)[0].with_name(SCHEMA_FILE) if schema is None else schema
    schema = protos.load("GraphSchema", schema)
    options: dict[str, Any] = {"labels": labels, "prefix": prefix, "readout": readout}
    recipe = partial(
        read_tfgnn, Path(path).expanduser().absolute(), schema.SerializeToString(), **options
    )
    records = Records(path)
    return TfgnnRecords(records, schema, **options).read_by(recipe, records.checksums)
