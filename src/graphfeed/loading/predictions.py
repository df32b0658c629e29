"""From a model's outputs back to a table by key."""

import os
import re
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from graphfeed.arrays.checks import as_numpy, listed
from graphfeed.arrays.columns import Column
from graphfeed.arrays.ragged import Ragged
from graphfeed.graph.batch import Batch
from graphfeed.graph.graph import Graph
from graphfeed.graph.nodes import NodeSet
from graphfeed.graph.seeds import GRAPH, LABEL, Seeds
from graphfeed.kernels.jit import Array
from graphfeed.loading.pipeline import Pipeline
from graphfeed.loading.steps import Finished, StepBuilder
from graphfeed.ops.stack import StackedBatch
from graphfeed.tasks.joined import JoinedTask
from graphfeed.tasks.nodes import NodeTask, TableNames
from graphfeed.tasks.subset import SubsetTask
from graphfeed.tasks.task import Task

EXAMPLE = "example"
PREDICTION = "prediction"
SUFFIXES = (".parquet", ".csv")


def predict(
    pipeline: Pipeline,
    model: Callable[[Any], Any],
    out: str | os.PathLike[str] | None,
    key: str | Sequence[str] | None,
) -> Any:
    """The work of `Loader.predict`, which describes the arguments."""
    order = pipeline.order
    if order.weights is not None or order.drop_last:
        raise ValueError(
            "with weights= or drop_last= some examples would get no prediction; "
            "make a loader without them"
        )
    path = None if out is None else _file_of_rank(out, pipeline.rank, order.world_size)
    predictions = _Predictions(pipeline.task, key, pipeline.stacked)
    table = predictions.table(model, _first_epoch_with_seeds(pipeline))
    if path is not None:
        _write_table(table, path)
    return table


def _first_epoch_with_seeds(pipeline: Pipeline) -> Iterator[Any]:
    """It starts when it is first read, so that the transform runs under `torch.no_grad` too."""
    pipeline = pipeline._replace(step_builder=_StepsWithSeeds)
    with closing(pipeline.steps(epoch=0, first_step=0, caller=pipeline.caller())) as steps:
        for finished in steps:
            yield finished.hand_over()


class _SeedRows:
    """What one seed table's outputs belong to."""

    def __init__(self, batch: Batch, name: str) -> None:
        seeds = batch.seeds[name]
        self.real = np.flatnonzero(_is_predicted(seeds))
        self.seeds = seeds.take(self.real)
        # A model may give a row for the padding too, which for whole graphs is that of their set.
        self.sizes = {seeds.size}
        if batch.whole and seeds.kind != "link":
            self.sizes.add((batch.context if seeds.kind == GRAPH else batch.sets[name]).size)

    def pick(self, outputs: Array) -> Array:
        """The outputs of the real seeds."""
        if outputs.ndim and len(outputs) in self.sizes:
            return outputs[self.real]
        if outputs.ndim and len(outputs) == len(self.real):
            return outputs.copy()
        raise ValueError(
            f"the model gave shape {outputs.shape} for {len(self.real):,} seeds; give a row for "
            "each seed, such as out[batch.seed['node']], or out[data.seed_index] in PyG"
        )


def _is_predicted(seeds: Seeds) -> Array:
    """All but padding, and negatives that could not be drawn. A seed may lack its label."""
    is_real = seeds.example >= 0
    return is_real & (seeds.mask | seeds["positive"]) if seeds.kind == "link" else is_real


@dataclass(slots=True)
class _FinishedWithSeeds(Finished):
    seeds: list[dict[str, _SeedRows]]  # for each device

    def hand_over(self) -> Any:
        return Finished.hand_over(self), self.seeds


class _StepsWithSeeds(StepBuilder):
    """Gives each step's seeds beside it, as they were before any transform or device."""

    @property
    def _delivers_as_built(self) -> bool:
        return False

    def _finish(self, batch: Batch, trimmed: int) -> Finished:
        if not batch.padded:  # or some adapters would drop the seeds that lack labels
            seeds = {name: s.replace(mask=_is_predicted(s)) for name, s in batch.seeds.items()}
            batch = batch.replace(seeds=seeds)
        devices = batch.devices if isinstance(batch, StackedBatch) else [batch]
        rows = [{name: _SeedRows(each, name) for name in each.seeds} for each in devices]
        step = super()._finish(batch, trimmed)
        return _FinishedWithSeeds(step.result, step.trimmed, step.in_transfer, rows)


class _Predictions:
    """Gathers a task's predictions in an Arrow table."""

    def __init__(self, task: Task, key: str | Sequence[str] | None, stacked: bool) -> None:
        self._nodes = task.graph.nodes if isinstance(task.graph, Graph) else {}
        self._names = _table_names(task)
        if key is not None:
            self._names = self._names._replace(key=[key] if isinstance(key, str) else list(key))
        self._stacked = stacked

    def table(self, model: Callable[[Any], Any], steps: Iterable[Any]) -> Any:
        """Run the model on what `_StepsWithSeeds` gave. The rows are in example order."""
        import pyarrow as pa

        torch = sys.modules.get("torch")
        parts = []
        with nullcontext() if torch is None else torch.no_grad():
            for item, devices in steps:
                result = model(item)  # on a filler too, since other ranks may wait for this one
                for device, tables in enumerate(devices):
                    for name, rows in tables.items():
                        if len(rows.real):
                            columns = self._columns(result, device, name, rows, len(tables) > 1)
                            parts.append(pa.table(columns))
        if not parts:
            return pa.table({EXAMPLE: pa.array([], pa.int64())})
        return pa.concat_tables(parts, promote_options="permissive").sort_by(EXAMPLE)

    def _columns(
        self, result: Any, device: int, name: str, rows: _SeedRows, is_one_of_several: bool
    ) -> dict[str, Any]:
        seeds = rows.seeds
        columns = self._keys(seeds)
        if is_one_of_several:
            if not isinstance(result, Mapping) or name not in result:
                raise ValueError(
                    f"the seeds are of several sets; return {{{name!r}: outputs, ...}}"
                )
            result = result[name]
            columns = {f"{name}_{key}": values for key, values in columns.items()}
        known = {"positive": "positive", "time": self._names.time, LABEL: self._names.label}
        for own, shown in (known | dict(zip(seeds.targets, seeds.targets, strict=True))).items():
            if own in seeds and _fits_a_cell(seeds[own]):
                # The time may be a part of the key.
                columns.setdefault(shown, _with_gaps(seeds.column(own)))
        added = {EXAMPLE: seeds.example}
        for key, values in result.items() if isinstance(result, Mapping) else [(None, result)]:
            outputs = as_numpy(values, "the model's output")
            shown = PREDICTION if key is None else f"{PREDICTION}_{key}"
            added[shown] = rows.pick(outputs[device] if self._stacked else outputs)
        if taken := columns.keys() & added.keys():
            raise ValueError(f"the table needs the name {listed(taken)}; give key= other names")
        return _as_arrow({EXAMPLE: None, **columns, **added})

    def _keys(self, seeds: Seeds) -> dict[str, Any]:
        """The seeds' keys, by the names of their columns."""
        keys = seeds.keys
        columns: dict[str, Any] = {}
        if isinstance(keys, tuple):
            for end, own in zip(("src", "dst"), keys, strict=True):
                parts = _key_columns(self._nodes.get(seeds.refs[end]), own)
                for name, values in parts.items():
                    columns[end if len(parts) == 1 else f"{end}_{name}"] = values
        else:
            columns = _key_columns(self._nodes.get(seeds.refs.get("node", "")), keys)
        names = self._names.key or list(columns)
        if len(names) != len(columns):
            raise ValueError(f"give key= a name for each of the key's columns: {listed(columns)}")
        return dict(zip(names, columns.values(), strict=True))


def _fits_a_cell(values: Any) -> bool:
    """Whether a column holds numbers or text, and not lists, which CSV cannot hold."""
    return isinstance(values, np.ndarray) or (isinstance(values, Ragged) and values.kind == "text")


def _with_gaps(column: Column) -> Any:
    """A column's values. Text has no mask of its own, so it goes to Arrow here."""
    import pyarrow as pa

    if isinstance(column.values, Ragged):
        return pa.array(column.values.tolist(), pa.string(), mask=~column.present())
    return column.values if column.valid is None else np.ma.array(column.values, mask=~column.valid)


def _key_columns(nodes: NodeSet | None, keys: Any) -> dict[str, Any]:
    if keys is None:
        return {}
    return {"key": keys} if nodes is None else nodes.key_columns(keys)


def _table_names(task: Task) -> TableNames:
    """Those of the table that a task, or the task under it, was made from."""
    task = task.unmapped()
    if isinstance(task, SubsetTask):
        return _table_names(task.task)
    if isinstance(task, JoinedTask):
        return _table_names(task.tasks[0])
    return task.table_names if isinstance(task, NodeTask) else TableNames()


def _as_arrow(columns: Mapping[str, Any]) -> dict[str, Any]:
    """Flat columns, which CSV can hold too: a vector becomes `name_0`, `name_1` and so on."""
    import pyarrow as pa

    flat = {}
    for name, values in columns.items():
        if isinstance(values, Ragged | pa.Array):
            flat[name] = pa.array(values.tolist()) if isinstance(values, Ragged) else values
            continue
        if values.dtype.kind in "fV" and values.itemsize < 4:
            values = values.astype(np.float32)
        elif values.dtype.kind == "M" and np.datetime_data(values.dtype)[0] in "YMWhm":
            values = values.astype("M8[s]")  # Arrow lacks those units
        matrix = values.reshape(len(values), -1)
        for at in range(matrix.shape[1]):
            flat[name if matrix.shape[1] == 1 else f"{name}_{at}"] = pa.array(matrix[:, at])
    return flat


def _file_of_rank(out: str | os.PathLike[str], rank: int, world_size: int) -> Path:
    """Where a rank writes: to `out` itself, or with several ranks to a file in that folder."""
    path = Path(out)
    if path.suffix.lower() not in SUFFIXES or "://" in str(out):
        raise ValueError(f"out is {out!r}; give a local path that ends in {listed(SUFFIXES)}")
    if not path.parent.is_dir():
        raise FileNotFoundError(f"there is no folder {path.parent}; make it first")
    ending = f"-of-{world_size:05}{path.suffix}"
    if path.is_dir() and world_size > 1:
        # Readers take a folder as one table, so another run's files would add rows to it.
        is_foreign = any(
            re.fullmatch(r"part-\d+-of-.*", each.name) and not each.name.endswith(ending)
            for each in path.iterdir()
        )
    else:
        is_foreign = path.is_dir() or (path.exists() and world_size > 1)
    if is_foreign:
        raise FileExistsError(f"{path} is not from a run of {world_size} ranks; remove it first")
    return path if world_size == 1 else path / f"part-{rank:05}{ending}"


def _write_table(table: Any, path: Path) -> None:
    """Write Parquet or CSV. The file appears whole or not at all."""
    from pyarrow import csv, parquet

    path.parent.mkdir(exist_ok=True)
    if table.column_names == [EXAMPLE] and path.name.startswith("part-"):
        path.unlink(missing_ok=True)  # a rank without examples knows no columns to agree on
        return
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".") as folder:
        draft = Path(folder, path.name)
        write = csv.write_csv if path.suffix.lower() == ".csv" else parquet.write_table
        write(table, str(draft))
        draft.replace(path)
