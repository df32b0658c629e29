"""What the drop-in loaders share: PyG's options, and its way of carrying attributes."""

import copy
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Self

from graphfeed.arrays.checks import as_int, is_tensor, listed, one_of
from graphfeed.arrays.extras import require
from graphfeed.device.tensors import as_long, as_tensor
from graphfeed.graph.graph import Graph
from graphfeed.graph.rows import Rows
from graphfeed.interop.adapters.pyg.ingest import Stores
from graphfeed.loading.loader import Loader
from graphfeed.sampling.plan import Neighbors
from graphfeed.tasks.streams import Streams
from graphfeed.tasks.task import Task

# Options with which PyG says how to run its workers. Threads need none, and give the same batches.
ABOUT_WORKERS = ("persistent_workers", "prefetch_factor", "multiprocessing_context", "in_order")


class DropIn:
    """A loader with the options of torch's `DataLoader`."""

    data: Any
    transform: Callable[[Any], Any] | None

    _attributes: "Attributes | None" = None
    _arguments: tuple[tuple[Any, ...], dict[str, Any]]

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        loader = super().__new__(cls)
        loader._arguments = args, kwargs
        return loader

    def _follow_data(self) -> None:
        """PyG reads the data's attributes anew for each batch, so users assign to them at any
        time."""
        if self._attributes is not None and self._attributes.are_stale():
            transform = self.transform
            type(self).__init__(self, *self._arguments[0], **self._arguments[1])
            self.transform = transform

    def _start(
        self,
        task: Task,
        convert: Callable[[Any], Any],
        options: dict[str, Any],
        threads: int | None = None,
    ) -> None:
        torch = require("torch", "torch")
        self.batch_size, self.dataset = options.pop("batch_size", 1), range(len(task))
        self.drop_last = bool(options.pop("drop_last", False))
        self.num_workers = options.pop("num_workers", 0)
        pinned = options.pop("pin_memory", False) and torch.cuda.is_available()
        shuffle, generator = bool(options.pop("shuffle", False)), options.pop("generator", None)
        refuse_options(self, {n: v for n, v in options.items() if n not in ABOUT_WORKERS})
        self._task, self._generator = task, generator
        self._convert: Callable[[Any], Any] = (
            (lambda batch: convert(batch).pin_memory()) if pinned else convert
        )
        # With drop_last, too few examples give no batches in PyG, and an error in a `Loader`.
        self._is_empty = self.drop_last and len(task) < as_int(self.batch_size, "batch_size")
        self._loader = Loader(
            task,
            self.batch_size,
            shuffle=shuffle,
            drop_last=self.drop_last and not self._is_empty,
            threads=(self.num_workers or None) if threads is None else threads,
            transform=self._convert,
        )

    def _next_seed(self) -> int:
        """From torch's generator, so that `torch.manual_seed` repeats a pass as it does in PyG."""
        return int(require("torch", "torch").randint(2**62, (), generator=self._generator))

    def _finish(self, data: Any) -> Any:
        # On the caller's thread: PyG's transforms draw from global generators, and keep state.
        return data if self.transform is None else self.transform(data)

    def __len__(self) -> int:
        return 0 if self._is_empty else len(self._loader)

    def __iter__(self) -> Iterator[Any]:
        self._follow_data()
        self._loader.set_epoch(self._next_seed())
        return map(self._finish, () if self._is_empty else self._loader)

    def __call__(self, index: Any) -> Any:
        """The batch of these inputs."""
        self._follow_data()
        batch = self._task.build_batch(self._task.checked(index), Streams.of(self._next_seed(), 0))
        return self._finish(self._convert(batch))

    def __repr__(self) -> str:
        return f"{type(self).__name__}()"


def refuse_options(loader: Any, options: Mapping[str, Any]) -> None:
    """Raise for each option that is set."""
    if given := [
        name
        for name, value in options.items()
        if value is not None and not (isinstance(value, int) and value == 0)
    ]:
        raise TypeError(f"graphfeed's {type(loader).__name__} does not support {listed(given)}")


class Attributes:
    """A `Data` or `HeteroData` as a graph, and the way back from a batch.

    Plain tensors become columns, which the threads gather. Anything else is indexed as PyG does.
    """

    def __init__(self, data: Any, time_attr: str | None, weight_attr: str | None) -> None:
        self._live, self._data = data, copy.copy(data)
        self._stores = Stores(self._data)
        self.typed, self.edge_types = self._stores.typed, self._stores.triples
        self._owned = {
            name: {
                key: (value, data.__cat_dim__(key, value, store))
                for key, value in self._stores.owned[name].items()
            }
            for name, store in {**self._stores.nodes, **self._stores.edges}.items()
        }
        self.columns = {
            n: [k for k, entry in own.items() if _is_plain(*entry)]
            for n, own in self._owned.items()
        }
        needed = {
            name: {
                key: value
                for key, value in own.items()
                if key in (*self.columns[name], time_attr, weight_attr)
            }
            for name, own in self._stores.owned.items()
        }
        self.graph = self._stores.graph(needed, time_attr, time_attr)
        if time_attr is not None and not any(rows.time for rows in self.graph.sets.values()):
            raise ValueError(f"time_attr is {time_attr!r}, but no node or edge type has it")

    def are_stale(self) -> bool:
        """Whether an attribute was set or removed since."""
        now, then = (
            [{k: id(v) for k, v in s.items()} for s in each.stores]
            for each in (self._live, self._data)
        )
        return now != then

    def edge_set(self, edge_type: Any) -> str:
        """The name of an edge type, given in any of PyG's ways."""
        if not self.typed:
            return "edge"
        key = tuple(edge_type.split("__")) if isinstance(edge_type, str) else tuple(edge_type)
        for name, triple in self.edge_types.items():
            if triple == self._data._to_canonical(*key):
                return name
        raise ValueError(
            f"there is no edge type {edge_type!r}; choose from: {listed(self.edge_types.values())}"
        )

    def sampler(
        self,
        seed_sets: list[str],
        num_neighbors: Any,
        strategy: str,
        subgraph_type: Any,
        **options: Any,
    ) -> Neighbors:
        """The sampler for PyG's arguments."""
        one_of(getattr(subgraph_type, "value", subgraph_type), ("directional",), "subgraph_type")
        latest = one_of(strategy, ("uniform", "last"), "temporal_strategy") == "last"
        if type(num_neighbors).__name__ == "NumNeighbors":
            num_neighbors = num_neighbors.get_values(
                list(self.edge_types.values()) if self.typed else None
            )
        if isinstance(num_neighbors, Mapping):
            by_name = {self.edge_set(key): hops for key, hops in num_neighbors.items()}
            if by_name.keys() != self.edge_types.keys() or len(set(map(len, by_name.values()))) > 1:
                raise ValueError("num_neighbors must give every edge type the same number of hops")
            num_neighbors = [
                dict(zip(by_name, hop, strict=True)) for hop in zip(*by_name.values(), strict=True)
            ]
        timed = any(rows.time for rows in self.graph.sets.values())
        options["disjoint"] = options["disjoint"] or timed
        options |= {"strategy": "latest" if latest and timed else "random", "inclusive": True}
        sampler = Neighbors(num_neighbors, **options)
        if sampler.lower(self.graph).misses(self.graph, seed_sets):
            return Neighbors([0] * len(sampler.fanouts), **options)  # PyG gives the seeds alone
        return sampler

    def store(self, out: Any, name: str) -> Any:
        """Where a set's attributes are in a result."""
        return out if not self.typed else out[self.edge_types.get(name, name)]

    def filled(self, batch: Graph, disjoint: bool) -> Any:
        """A copy of the data with the batch's rows, and the fields of PyG's samplers."""
        out = copy.copy(self._data)
        for name, nodes in batch.nodes.items():
            fields = self._fields(name, nodes, "n_id")
            if "num_nodes" in self._stores.nodes[name] or not self._owned[name]:
                fields["num_nodes"] = nodes.size
            if disjoint:
                fields["batch"] = as_long(nodes.component)
            fill(self.store(out, name), num_sampled_nodes=list(nodes.hop_sizes), **fields)
        for name, edges in batch.edges.items():
            fields = {
                "edge_index": as_long(edges.src, edges.dst),
                **self._fields(name, edges, "e_id"),
            }
            fill(self.store(out, name), num_sampled_edges=list(edges.hop_sizes), **fields)
        return out

    def _fields(self, name: str, rows: Rows, id_field: str) -> dict[str, Any]:
        fields = {id_field: as_long(rows.ids)}
        ids = fields[id_field]
        for key, (value, dim) in self._owned[name].items():
            if key in rows:
                fields[key] = as_tensor(rows[key])
            elif isinstance(value, list | tuple):
                fields[key] = [value[at] for at in rows.ids]
            else:
                index = ids.to(value.device) if is_tensor(value) else ids
                fields[key] = require("torch_geometric.loader.utils", "pyg").index_select(
                    value, index, dim
                )
        return fields


def fill(store: Any, **fields: Any) -> None:
    """Set attributes. None removes one."""
    for name, value in fields.items():
        store[name] = value


def _is_plain(value: Any, dim: Any) -> bool:
    """Whether gathering from the tensor's memory is what indexing it would give, now and later."""
    torch = require("torch", "torch")
    if type(value) is not torch.Tensor or value.layout != torch.strided or value.requires_grad:
        return False
    return value.is_cpu and value.is_contiguous() and dim % value.dim() == 0
