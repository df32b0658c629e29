"""A build whose steps run on workers. Arrays pass between them as files in a shared folder."""

import io
import os
import pickle
from collections.abc import Callable, Iterable
from functools import cache, partial
from pathlib import Path
from typing import Any, TypeVar

import cloudpickle
import numpy as np
from rich.progress import Progress

from graphfeed.arrays.mapped_files import SMALLEST_MAPPED, map_of, mapped
from graphfeed.arrays.progress import progress_bar
from graphfeed.arrays.spool import Space
from graphfeed.cluster.calls import spread, workers_of
from graphfeed.kernels.jit import Array
from graphfeed.tables.workspace import Workspace

T = TypeVar("T")
Item = TypeVar("Item")


class _Packer(cloudpickle.Pickler):  # type: ignore[misc]
    """Sends an array that lies in a file as its place there. `paths` are the files so named."""

    def __init__(self, value: Any) -> None:
        stream = io.BytesIO()
        super().__init__(stream)
        self.paths: set[str] = set()
        self.dump(value)
        self.message = stream.getvalue()

    def persistent_id(self, value: Any) -> Any:
        if isinstance(value, Workspace | Space):
            return "workspace" if isinstance(value, Workspace) else "space"
        large = type(value) is np.ndarray and value.nbytes >= SMALLEST_MAPPED
        place = map_of(value) if large else None
        if place is None:
            return None
        own, offset = place
        if own.path is None:
            return None
        if own.path not in self.paths and own.writable:
            own.flush()  # other machines do not see this one's page cache
        self.paths.add(own.path)
        return own.path, offset, value.dtype, value.shape


def _unpacked(message: bytes, workspace: Workspace) -> Any:
    @cache
    def contents(path: str) -> Array:
        with open(path, "rb") as file:
            return mapped(file)

    class Unpacker(pickle.Unpickler):
        def persistent_load(self, name: Any) -> Any:
            if isinstance(name, str):
                return workspace if name == "workspace" else workspace.space
            path, offset, dtype, shape = name
            return np.ndarray(shape, dtype, contents(path), offset)

    return Unpacker(io.BytesIO(message)).load()


def _step(folder: Path, memory: int, home: Path, message: bytes) -> bytes:
    """One step, on a worker. It writes only new files, so Dask may run it again."""
    if not folder.is_dir():
        raise FileNotFoundError(
            f"a worker cannot see {folder.parent}; use a shared file system. With URLs, set "
            "GRAPHFEED_CACHE to a folder on it"
        )
    with Space(folder, shared=True) as space:
        workspace = Workspace(space, memory, progress_bar(False))
        workspace.home = home
        work, item = _unpacked(message, workspace)
        packed = _Packer((work(item), workspace.warnings))
    for path in set(space.paths) - packed.paths:
        os.unlink(path)
    return packed.message


class ClusterWorkspace(Workspace):
    """The client's side of the build."""

    def __init__(self, space: Space, memory: int, progress: Progress, client: Any) -> None:
        super().__init__(space, memory, progress)
        self._client = client
        self.workers = workers_of(client)
        self.home = Path.cwd()  # a worker's own working folder may be another

    def map(self, work: Callable[[Item], T], items: Iterable[Item]) -> list[T]:
        """Each item on a worker."""
        assert self.space.folder is not None
        step = partial(_step, self.space.folder, self.memory, self.home)
        done = []
        messages = [_Packer((work, item)).message for item in items]
        with self.step("Waiting for workers", len(messages)) as advance:
            for message in spread(self._client, step, messages):
                result, raised = _unpacked(message, self)
                done.append(result)
                self.warnings += raised
                advance(1)
        return done

    def map_writes(self, write: Callable[[Item], T], items: Iterable[Item]) -> list[T]:
        """The workers write at once already."""
        return self.map(write, items)
