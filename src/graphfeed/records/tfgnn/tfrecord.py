"""TFRecord files: frames with checksums, in shards, compressed or not."""

import os
import struct
import tempfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO

import numpy as np
import xxhash
from crc32c import crc32c
from numpy.lib.stride_tricks import sliding_window_view

from graphfeed.arrays import buffers
from graphfeed.arrays.dense import BYTE, INT64, DamagedError, frozen, offsets_of
from graphfeed.arrays.mapped_files import mapped
from graphfeed.kernels.frames import claimed_crc, fill_shifts
from graphfeed.kernels.jit import Array
from graphfeed.kernels.wire import index_frames, put_bytes
from graphfeed.records.shards import require_shard, shard_paths, verify
from graphfeed.records.wire import MOST_RECORD_BYTES, Messages

HEAD, TAIL, BLOCK = 12, 4, 1 << 22
WINDOW_BITS = {"gzip": 31, "zlib": 15}


def _masked(crcs: Array) -> Array:
    return ((crcs >> np.uint32(15)) | (crcs << np.uint32(17))) + np.uint32(0xA282EAD8)


def _checksums(data: Array, offsets: Array) -> tuple[Array, Array]:
    """Each frame's two checksums as they should be, and the places of their bytes."""
    view, starts, stops = data.data, offsets[:-1].tolist(), offsets[1:].tolist()
    heads = [crc32c(view[start : start + 8]) for start in starts]
    bodies = [
        crc32c(view[start + HEAD : stop - TAIL]) for start, stop in zip(starts, stops, strict=True)
    ]
    places = np.stack([offsets[:-1] + 8, offsets[1:] - TAIL])[..., None] + np.arange(4)
    return _masked(np.array([heads, bodies], np.uint32)).view(BYTE).reshape(places.shape), places


def frame(data: Array, offsets: Array) -> Array:
    """Fill in the spare bytes round each record."""
    lengths = np.diff(offsets) - HEAD - TAIL
    data[offsets[:-1, None] + np.arange(8)] = lengths.view(BYTE).reshape(-1, 8)
    checksums, places = _checksums(data, offsets)
    data[places] = checksums
    return data


def frame_checksums(data: Array, offsets: Array) -> bytes:
    """The checksum that ends each frame. They stand for all the records, and are quick to read."""
    if len(offsets) == 1:
        return b""
    return sliding_window_view(data, TAIL)[offsets[1:] - TAIL].tobytes()


def _is_head(head: bytes) -> bool:
    return (
        len(head) >= HEAD
        and _masked(np.array([crc32c(head[:8])], np.uint32)).tobytes() == head[8:HEAD]
    )


def _bad_frame(path: Path, record: int, head: bytes) -> DamagedError:
    why = "the file ends inside it"
    if len(head) >= HEAD and not _is_head(head):
        why = "the checksum of its length does not match"
    elif len(head) >= HEAD and (length := struct.unpack("<Q", head[:8])[0]) > MOST_RECORD_BYTES:
        why = f"it claims {length:,} bytes, over the limit of 1 GiB"
    return DamagedError(f"{path}, record {record}: {why}")


def _inflated(path: Path, file: IO[bytes], bits: int) -> Iterator[bytes]:
    """A stream, or gzip members end to end, in blocks of bounded size."""
    inflater, waiting = zlib.decompressobj(bits), b""
    try:
        while waiting := waiting or file.read(BLOCK >> 4):
            inflater = zlib.decompressobj(bits) if inflater.eof else inflater
            yield inflater.decompress(waiting, BLOCK)
            waiting = inflater.unused_data or inflater.unconsumed_tail
        yield inflater.flush()
    except zlib.error as error:
        raise DamagedError(f"{path} does not inflate: {error}") from None
    if not inflater.eof:
        raise DamagedError(f"{path} ends inside its compressed stream")


def _inflate_into(scratch: IO[bytes], path: Path, file: IO[bytes], bits: int) -> None:
    """Each frame's head is checked as it comes, so that what is not records is refused at once."""
    pending, head_at, record = b"", 0, 0
    for block in _inflated(path, file, bits):
        scratch.write(block)
        pending += block
        while head_at + HEAD <= len(pending):
            head = pending[head_at : head_at + HEAD]
            if (
                not _is_head(head)
                or (length := struct.unpack("<Q", head[:8])[0]) > MOST_RECORD_BYTES
            ):
                raise _bad_frame(path, record, head)
            head_at, record = head_at + HEAD + length + TAIL, record + 1
        passed = min(head_at, len(pending))
        pending, head_at = pending[passed:], head_at - passed
    scratch.flush()


def _open_shard(path: Path) -> tuple[Array, Array]:
    """A shard's bytes, and where its frames start and end."""
    require_shard(path)
    with path.open("rb") as file:
        head = file.read(HEAD)
        zlib_head = len(head) > 1 and head[0] & 15 == 8 and int.from_bytes(head[:2]) % 31 == 0
        if _is_head(head) or not (zlib_head or head[:2] == b"\x1f\x8b"):
            data = mapped(file, scattered=True)
        else:
            with tempfile.TemporaryFile() as scratch:
                file.seek(0)
                _inflate_into(scratch, path, file, WINDOW_BITS["zlib" if zlib_head else "gzip"])
                data = mapped(scratch, scattered=True)
    parts = [np.zeros(1, INT64)]
    while (at := int(parts[-1][-1])) < len(data):
        ends = np.empty(1 << 16, INT64)
        if not (count := index_frames(data, at, MOST_RECORD_BYTES, ends)):
            raise _bad_frame(path, sum(map(len, parts)) - 1, data[at : at + HEAD].tobytes())
        parts.append(ends[:count].copy())
    return data, np.concatenate(parts)


class Records:
    """The records of some shards, mapped. Compressed ones are inflated into scratch files first."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._paths = shard_paths(path)
        self._data, frames = zip(*map(_open_shard, self._paths), strict=True)
        self.checksums = [
            xxhash.xxh3_64_hexdigest(frame_checksums(data, offsets))
            for data, offsets in zip(self._data, frames, strict=True)
        ]
        verify(dict(zip(self._paths, self.checksums, strict=True)))
        self._firsts = offsets_of(np.array([len(each) - 1 for each in frames]))
        self._starts = np.concatenate([each[:-1] for each in frames])
        self._lengths = np.concatenate([np.diff(each) for each in frames])
        self.nbytes, self._shifts = sum(map(len, self._data)), np.empty((4, 256), INT64)
        fill_shifts(self._shifts)

    def __len__(self) -> int:
        return len(self._starts)

    def where(self, record: int) -> str:
        """A record's file, and its number there."""
        shard = self._firsts.searchsorted(record, "right") - 1
        return f"{self._paths[shard]}, record {record - self._firsts[shard]}"

    def fetch(self, records: Array) -> Messages:
        """These records, once their checksums are seen to match."""
        starts, lengths = self._starts[records], self._lengths[records]
        offsets, shards = offsets_of(lengths), self._firsts.searchsorted(records, "right") - 1
        own_shards = set(shards.tolist())
        if len(own_shards) == 1 and (starts - starts[0] == offsets[:-1]).all():
            data = self._data[shards[0]][starts[0] : starts[0] + offsets[-1]]
        else:
            data = buffers.empty(int(offsets[-1]), BYTE)
            for shard in own_shards:
                own = np.flatnonzero(shards == shard)
                put_bytes(data, offsets[own], self._data[shard], starts[own], lengths[own])
        if crc32c(data.data) != claimed_crc(frozen(data), offsets, self._shifts):
            checksums, places = _checksums(data, offsets)
            wrong = records[(data[places] != checksums).any((0, 2)).argmax()]
            raise DamagedError(f"{self.where(wrong)}: its checksum does not match")
        spans = np.stack([offsets[:-1] + HEAD, offsets[1:] - TAIL])
        return Messages(frozen(data), spans, lambda at: self.where(records[at]))
