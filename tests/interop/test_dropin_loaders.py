"""The PyG drop-ins as torch `DataLoader`s: small programs, run on PyG's loader and on ours."""

import copy
import itertools
import os
import pickle
import subprocess
import sys
import time

import pytest
import torch
import torch_geometric.loader as pyg
from torch.utils import data as torch_data
from torch_geometric.data import Data, HeteroData, InMemoryDataset
from torch_geometric.nn import GraphSAGE

from graphfeed.interop.pyg import DataLoader, LinkNeighborLoader, NeighborLoader

SIZE = 24


def graph():
    """As many edges as nodes would leave PyG to guess whose an attribute is."""
    torch.manual_seed(0)
    return Data(torch.rand(SIZE, 3), torch.randint(SIZE, (2, 70)), y=torch.arange(SIZE))


def graphs():
    return [
        Data(torch.full((2 + i % 3, 1), 1.0 * i), torch.tensor([[0], [1]]), y=torch.tensor([i]))
        for i in range(SIZE)
    ]


class Stored(InMemoryDataset):
    def __init__(self, transform=None):
        super().__init__(None, transform)
        self.data, self.slices = self.collate(graphs())


def node_loader(**options):
    return NeighborLoader(graph(), [2], **options)


def link_loader(**options):
    data = graph()
    return LinkNeighborLoader(data, [2], data.edge_index[:, :SIZE], **options)


def graph_loader(**options):
    return DataLoader(graphs(), **options)


def examples(batches):
    return [(batch.input_id if "input_id" in batch else batch.y).tolist() for batch in batches]


def joined(lists):
    return list(itertools.chain(*lists))


def contents(batches):
    return [{key: torch.as_tensor(value).tolist() for key, value in batch} for batch in batches]


def mark(data):
    data.process = torch.tensor([os.getpid()])
    data.draw = torch.rand(1)
    return data


each_loader = pytest.mark.parametrize("make", [node_loader, link_loader, graph_loader])
ORDERS = {
    "plain": lambda: {"batch_size": 5},
    "drop_last": lambda: {"batch_size": 5, "drop_last": True},
    "too few": lambda: {"batch_size": 50, "drop_last": True},
    "list": lambda: {"batch_size": 2, "sampler": [7, 3, 3]},
    "tensor": lambda: {"batch_size": 2, "sampler": torch.tensor([7, 3, 5])},
    "random": lambda: {"batch_size": 5, "sampler": torch_data.RandomSampler(range(SIZE))},
    "long": lambda: {"sampler": torch_data.WeightedRandomSampler(torch.arange(SIZE), 150)},
    "rank": lambda: {"batch_size": 5, "sampler": torch_data.DistributedSampler(range(SIZE), 2, 1)},
    "batches": lambda: {"batch_sampler": [[4], [9, 1, 0], [2, 23]]},
    "collate_fn": lambda: {"batch_size": 5, "collate_fn": len},
}


@each_loader
@pytest.mark.parametrize("order", ORDERS)
def test_examples_come_in_pygs_order(make, order):
    ours = make(**ORDERS[order]())
    theirs = pyg.DataLoader(graphs(), **ORDERS[order]())
    torch.manual_seed(1)
    expected = examples(theirs)
    torch.manual_seed(1)
    assert examples(ours) == expected
    assert len(ours) == len(iter(ours)) == len(theirs)
    assert type(ours.sampler) is type(theirs.sampler)
    assert isinstance(ours, getattr(pyg, type(ours).__name__))


@each_loader
def test_a_generator_repeats_a_pass_and_a_pickle_is_the_same_loader(make):
    loader = make(batch_size=5, shuffle=True, generator=torch.Generator().manual_seed(3))
    twin = pickle.loads(pickle.dumps(loader))
    first = contents(loader)
    assert first == contents(twin) != contents(loader)


def test_an_endless_sampler_and_a_bad_index():
    batches = iter(node_loader(batch_sampler=itertools.cycle([[1], [SIZE], [2]])))
    assert examples([next(batches)]) == [[1]]
    with pytest.raises((IndexError, ValueError), match=str(SIZE)):
        next(batches)
    assert examples([next(batches), next(batches)]) == [[2], [1]]


def test_an_iterable_dataset():
    class Stream(torch_data.IterableDataset):
        def __iter__(self):
            return iter(graphs())

    assert contents(DataLoader(Stream(), 5)) == contents(pyg.DataLoader(Stream(), 5))


@each_loader
@pytest.mark.parametrize("in_hook", [False, True])
def test_lightning_makes_it_anew_with_a_sampler(make, in_hook):
    tools = pytest.importorskip("lightning.pytorch.utilities.data")
    from lightning.fabric.utilities.data import _replace_dunder_methods

    if in_hook:
        with _replace_dunder_methods(torch_data.DataLoader, "dataset"):
            loader = make(batch_size=2, shuffle=True)
    else:
        loader = make(batch_size=2, shuffle=True)
    again = tools._update_dataloader(loader, [5, 1, 8])
    assert type(again) is type(loader) and again._uses_threads()
    assert examples(again) == [[5, 1], [8]]


@each_loader
def test_dataset_and_collate_fn_make_a_plain_loader_as_for_accelerate(make):
    loader = make()
    plain = torch_data.DataLoader(
        loader.dataset, 2, sampler=[5, 1, 8], collate_fn=loader.collate_fn
    )
    assert examples(plain) == [[5, 1], [8]]


@pytest.mark.parametrize("filter_per_worker", [False, True])
def test_zip_loader(filter_per_worker):
    def count(batch):
        batch.transforms = batch.get("transforms", 0) + 1
        return batch

    loaders = [node_loader(transform=count), link_loader(transform=count)]
    zipped = pyg.ZipLoader(loaders, filter_per_worker, batch_size=20)
    for expected, pair in zip([range(20), range(20, SIZE)], zipped, strict=True):
        assert examples(pair) == [list(expected)] * 2
        assert [batch.transforms for batch in pair] == [1, 1]


@pytest.mark.parametrize("cache", [False, True])
def test_a_models_inference(cache):
    data = graph()
    model = GraphSAGE(3, 4, 2).eval()
    loader = NeighborLoader(data, [1], batch_size=7)
    loader.node_sampler.num_neighbors = [-1]
    torch.testing.assert_close(model.inference(loader, cache=cache), model(data.x, data.edge_index))


def test_a_subclass_is_made_once_and_its_methods_are_called():
    class Tagged(NeighborLoader):
        def __init__(self, data, made):
            made.append(self)
            super().__init__(data, [1], batch_size=12)

        def collate_fn(self, index):
            return super().collate_fn(index[::-1])

        def filter_fn(self, out):
            return "tag", super().filter_fn(out)

    data, made = graph(), []
    loader = Tagged(data, made)
    data.y = data.y + 100
    assert [(tag, batch.y[0]) for tag, batch in loader] == [("tag", 111), ("tag", 123)]
    assert made == [loader]


def test_a_collate_fn_of_a_subclass_or_an_assignment():
    class Counted(DataLoader):
        def collate_fn(self, items):
            return super().collate_fn(items).num_graphs

    assert list(Counted(graphs(), 20)) == [20, 4]
    loader = graph_loader(batch_size=20)
    loader.collate_fn = len
    assert list(loader) == [20, 4]


def test_a_lazy_dataset_uses_its_workers_and_a_change_reaches_them():
    dataset = Stored(mark)
    loader = DataLoader(dataset, 4, num_workers=2, persistent_workers=True)
    first, second = list(loader), list(loader)
    processes = {int(batch.process[0]) for batch in first + second}
    assert len(processes - {os.getpid()}) == 2
    assert len({float(batch.draw[0]) for batch in first + second}) == 12
    batches = iter(loader)
    next(batches)
    dataset.transform = lambda data: Data(y=-data.y, num_nodes=1)
    assert joined(examples(batches)) == [-i for i in range(4, SIZE)]


def test_any_tensor_comes_back_from_a_worker():
    dataset = torch_data.Subset([0], [0])
    kinds = [
        torch.arange(6).view(2, 3).T,
        torch.tensor(1.5),
        torch.zeros(0, 3),
        torch.ones(2, dtype=torch.bfloat16),
        torch.arange(100_000),
        torch.eye(3).to_sparse(),
    ]
    loader = DataLoader(dataset, num_workers=1)
    loader.collate_fn = lambda _: kinds
    (got,) = loader
    torch.testing.assert_close(got, kinds)
    assert got[4].is_shared() and not got[0].add_(1).is_shared()


@pytest.mark.skipif(not hasattr(os, "sched_getaffinity"), reason="needs CPU affinity")
def test_options_about_processes_get_processes():
    core = min(os.sched_getaffinity(0))
    loader = node_loader(
        batch_size=12,
        num_workers=1,
        worker_init_fn=lambda number: os.environ.update(WORKER=str(number)),
        transform=lambda batch: (os.environ["WORKER"], os.sched_getaffinity(0), batch.batch_size),
    )
    with loader.enable_cpu_affinity([core]):
        assert list(loader) == [("0", {core}, 12)] * 2


def test_timeout():
    loader = node_loader(num_workers=1, timeout=0.05, transform=lambda _: time.sleep(0.3))
    with pytest.raises(RuntimeError, match="timed out"):
        next(iter(loader))


def replace_data(loader):
    loader.data = copy.copy(loader.data)
    loader.data.x = loader.data.x + 1


def move_then_write(loader):
    loader.data.x.share_memory_()
    loader.data.x.numpy()[:] = 7


GRAPH_CHANGES = {
    "write": lambda loader: loader.data.x.add_(1),
    "assign": lambda loader: setattr(loader.data, "x", loader.data.x + 1),
    "assign to .data": lambda loader: setattr(loader.data.x, "data", loader.data.x + 1),
    "reshape": lambda loader: loader.data.x.unsqueeze_(1),
    "move": move_then_write,
    "add": lambda loader: setattr(loader.data, "z", torch.rand(SIZE)),
    "delete": lambda loader: delattr(loader.data, "y"),
    "write edges": lambda loader: loader.data.edge_index.random_(SIZE),
    "assign edges": lambda loader: setattr(loader.data, "edge_index", torch.randint(SIZE, (2, 60))),
    "loader.data": replace_data,
}


@pytest.mark.parametrize("make", [node_loader, link_loader])
@pytest.mark.parametrize("change", GRAPH_CHANGES)
def test_a_change_to_the_graph_shows_in_the_next_batch(make, change):
    loader = make(batch_size=2)
    batches = iter(loader)
    next(batches)
    GRAPH_CHANGES[change](loader)
    data, rest = loader.data, list(batches)
    assert joined(examples(rest)) == list(range(2, SIZE))
    for batch in rest:
        assert torch.equal(batch.n_id[batch.edge_index], data.edge_index[:, batch.e_id])
        for key in "xyz":
            assert key in batch if key in data else key not in batch
            assert key not in data or torch.equal(batch[key], data[key][batch.n_id])


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float64, torch.bool, torch.int8], ids=str)
def test_writes_at_every_step_need_no_new_index(dtype):
    data = HeteroData()
    data["a"].x = torch.zeros(SIZE, 2, dtype=dtype)
    data["a", "to", "a"].edge_index = graph().edge_index
    loader = NeighborLoader(data, [2], "a", batch_size=3, sampler=range(SIZE))
    task = loader._task
    for step, batch in enumerate(loader):
        assert batch["a"].input_id[0] == 3 * step and (batch["a"].x == step % 2).all()
        data["a"].x.fill_((step + 1) % 2)
    assert step == 7 and loader._task is task


@pytest.mark.parametrize("make", [node_loader, link_loader])
def test_assigning_features_at_every_step_needs_no_new_index_until_the_next_pass(make):
    loader = make(batch_size=3)
    data, task = loader.data, loader._task
    for batch in loader:
        assert torch.equal(batch.x, data.x[batch.n_id])
        data.x = torch.rand(SIZE, 3)
    assert loader._task is task
    batch = next(iter(loader))
    assert loader._task is not task and torch.equal(batch.x, data.x[batch.n_id])


def test_graphs_of_several_kinds_are_followed_into_workers():
    dataset = graphs()
    dataset[0].more = 1
    batches = iter(DataLoader(dataset, num_workers=1))
    next(batches)
    dataset[1].y.add_(50)
    assert examples(batches)[:2] == [[51], [2]]


def test_other_inputs_and_a_later_transform():
    data = graph()
    data.mask = data.y < 4
    loader = NeighborLoader(data, [1], data.mask, batch_size=4)
    data.mask[-1] = True
    loader.input_nodes = data.mask
    assert examples(loader) == [[0, 1, 2, 3], [23]] and len(loader.dataset) == 5
    batches = iter(loader)
    next(batches)
    loader.transform = lambda batch: batch.batch_size
    assert list(batches) == [1]


DATASET_CHANGES = {
    "write": (graphs, lambda each: each[4].x.add_(1)),
    "assign": (graphs, lambda each: setattr(each[4], "x", torch.zeros(9, 1))),
    "cast": (graphs, lambda each: [setattr(one, "y", one.y + 0.5) for one in each]),
    "add": (graphs, lambda each: [setattr(one, "z", 3) for one in each]),
    "swap": (graphs, list.reverse),
    "stored write": (Stored, lambda stored: stored[4].x.add_(1)),
    "stored assign": (
        Stored,
        lambda stored: setattr(stored, "data", stored._data.clone().apply(abs)),
    ),
    "transform": (Stored, lambda stored: setattr(stored, "transform", lambda one: Data(-one.x))),
}


@pytest.mark.parametrize("change", DATASET_CHANGES)
def test_a_change_to_a_dataset_shows_as_in_pyg(change):
    def program(loader_class):
        make, apply = DATASET_CHANGES[change]
        dataset = make()
        loader = loader_class(dataset, 3)
        batches = iter(loader)
        next(batches)
        apply(dataset)
        return contents(batches) + contents(loader), loader

    got, loader = program(DataLoader)
    assert got == program(pyg.DataLoader)[0]
    assert loader._uses_threads() == (change != "transform")


def test_numbers_of_mixed_types_get_each_batchs_own_dtype():
    graphs = [Data(x=torch.zeros(1, 1), count=count) for count in (2**24 + 1, 2, 0.5, 3)]
    for ours, theirs in zip(DataLoader(graphs, 2), pyg.DataLoader(graphs, 2), strict=True):
        assert ours["count"].dtype == theirs["count"].dtype
        assert ours["count"].tolist() == theirs["count"].tolist()


def test_a_list_that_grows():
    dataset = graphs()[:2]
    loader = DataLoader(dataset, 2)
    dataset.append(graphs()[9])
    assert len(loader) == 2 and examples(loader) == [[0, 1], [9]]


def test_a_datasets_own_get():
    class Noisy(Stored):
        def get(self, index):
            return mark(super().get(index))

    loader = DataLoader(Noisy(), SIZE)
    assert contents(loader) != contents(loader)


def test_importing_graphfeed_imports_no_torch():
    code = "import sys, graphfeed; graphfeed.to_pyg; assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)
