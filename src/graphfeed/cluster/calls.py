"""Run functions on Dask's workers, and wait for them only while there is a cluster."""

import asyncio
import pickle
import threading
import time
import uuid
from collections import deque
from collections.abc import Callable, Coroutine, Iterator, Sequence
from concurrent.futures import CancelledError, wait
from functools import partial
from typing import Any, NamedTuple, TypeVar

import cloudpickle
import dask
from dask.utils import parse_timedelta
from distributed import Client, Future, KilledWorker, secede
from distributed.comm import CommClosedError

from graphfeed.cluster.memory import stay_under_limit

T = TypeVar("T")
POLL_SECONDS = 0.25


def _patience() -> float:
    return float(parse_timedelta(dask.config.get("distributed.comm.timeouts.connect")))


def _lost(why: str) -> ConnectionError:
    return ConnectionError(f"the cluster was lost: {why}; start it, connect again, and resume")


def _require_running(client: Client) -> None:
    if client.status != "running":
        raise _lost(f"the client is {client.status}")


def _awaited(client: Client, work: Callable[[Client], Coroutine[Any, Any, T]]) -> T:
    """As `client.sync`, which would wait forever for a client that closes meanwhile."""
    _require_running(client)
    coming = asyncio.run_coroutine_threadsafe(work(client), client.loop.asyncio_loop)
    try:
        while not wait([coming], POLL_SECONDS).done and not coming.cancelled():
            _require_running(client)
        return coming.result()
    except (CancelledError, CommClosedError):
        raise _lost("its scheduler went away") from None
    except KilledWorker:
        raise _lost("one step ended several workers, perhaps by their memory limit") from None
    finally:
        coming.cancel()


async def _some_workers(client: Client) -> dict[str, Any]:
    """Dask would wait forever for one to come."""
    began = time.monotonic()
    workers = {}
    while time.monotonic() - began < _patience():
        try:
            about = await asyncio.wait_for(client.scheduler.identity(n_workers=-1), _patience())
        except (OSError, AttributeError):  # a client that lost its scheduler has None for it
            raise _lost("its scheduler does not answer") from None
        workers = about["workers"]
        if any(
            own["status"] == "running" or own["metrics"]["task_counts"].get("executing")
            for own in workers.values()
        ):
            return workers
        await asyncio.sleep(POLL_SECONDS)
    state = "only workers that are paused by their memory limit" if workers else "no workers"
    raise _lost(f"it has had {state} for {_patience():g} s")


class Worker(NamedTuple):
    """Its name outlives a restart, and its address does not."""

    name: str
    address: str
    threads: int


def workers_of(client: Any) -> list[Worker]:
    """The workers, of which there is at least one, by name."""
    if not isinstance(client, Client):
        raise TypeError(f"client is {client!r}; give a dask.distributed.Client")
    found = _awaited(client, _some_workers)
    return sorted(Worker(str(own["name"]), at, own["nthreads"]) for at, own in found.items())


def submit(
    client: Client, function: Callable[..., Any], *arguments: Any, near: Any = None
) -> Future:
    """Call on any worker; on the one at the address `near`, while that lives."""
    _require_running(client)
    place = {} if near is None else {"workers": [near], "allow_other_workers": True}
    return client.submit(function, *arguments, key=f"graphfeed-{uuid.uuid4()}", **place)


async def _gathered(futures: list[Future], client: Client) -> list[Any]:
    gathering = asyncio.ensure_future(client.gather(futures, asynchronous=True))
    try:
        while not (await asyncio.wait([gathering], timeout=POLL_SECONDS))[0]:
            await _some_workers(client)
        return gathering.result()
    finally:
        gathering.cancel()


def results(client: Client, futures: list[Future]) -> list[Any]:
    """What the futures give. A worker's error is raised here, as it is."""
    return _awaited(client, partial(_gathered, futures))


class _Work:
    """A function that each worker unpickles once, however many items it gets."""

    def __init__(self, pickled: bytes) -> None:
        self.pickled = pickled
        self.function: Callable[[Any], Any] | None = None
        self.lock = threading.Lock()

    def __reduce__(self) -> tuple[type, tuple[bytes]]:
        return _Work, (self.pickled,)


def _call(work: _Work, item: bytes, asking: bool) -> Any:
    stay_under_limit()
    if asking:
        secede()
    with work.lock:
        work.function = work.function or pickle.loads(work.pickled)
    return work.function(pickle.loads(item))


def spread(
    client: Any, work: Callable[[Any], Any], items: Sequence[Any], asking: bool = False
) -> Iterator[Any]:
    """What `work` gives for each item, in order.

    With `asking`, it waits for other workers itself, and so must not take up their threads.
    """
    workers = workers_of(client)
    # A slot for each thread, dealt round the workers, so that a few items spread over them all.
    turns = range(max(each.threads for each in workers))
    slots = [each.address for turn in turns for each in workers if turn < each.threads]
    shared = submit(client, _Work, cloudpickle.dumps(work))
    ahead = deque[Future]()
    try:
        for at, item in enumerate(items):
            near = slots[at % len(slots)]
            ahead.append(submit(client, _call, shared, pickle.dumps(item), asking, near=near))
            if asking and len(ahead) >= len(slots):
                yield from results(client, [ahead.popleft()])
        while ahead:
            yield from results(client, [ahead.popleft()])
    finally:
        # Dask drops the steps whose futures are gone, and a traceback would keep these alive.
        ahead.clear()
