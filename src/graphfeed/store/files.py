"""A store's arrays: mapped on opening, and checked against their checksums when first used."""

import io
import math
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from graphfeed.arrays.dense import DamagedError
from graphfeed.arrays.literals import parsing_literal
from graphfeed.arrays.mapped_files import mapped
from graphfeed.kernels.jit import Array
from graphfeed.store import manifest

LARGEST_VERIFIED = 2 << 30  # bytes; by default. Reading more would hold up the first batch.
ALIGNMENT = 16  # bytes; NumPy pads a header to a multiple of this


class Files:
    """The arrays that a manifest lists."""

    def __init__(self, folder: Path, entries: dict[str, Any], verify: bool | None) -> None:
        self.folder = folder
        self._entries = entries
        self.arrays = {name: self._open(name, entry) for name, entry in entries.items()}
        # The names of those still to be checked, by the array's id.
        self._unverified = {
            id(array): name
            for name, array in self.arrays.items()
            if verify or (verify is None and array.nbytes <= LARGEST_VERIFIED)
        }

    def verified(self, array: Array) -> Array:
        """One of the store's arrays, once its checksum is seen to match."""
        name = self._unverified.get(id(array))
        if name is not None:
            if manifest.checksum(array) != self._entries[name]["xxh3"]:
                raise self.damaged(name, "its checksum does not match")
            self._unverified.pop(id(array), None)
        return array

    def damaged(self, name: str, why: str) -> DamagedError:
        """The error for one file."""
        return DamagedError(f"{self.folder / name} is damaged: {why}; build the store again")

    def _open(self, name: str, entry: dict[str, Any]) -> Array:
        if not manifest.ARRAY_FILE.fullmatch(name):
            raise self.damaged(manifest.MANIFEST, f"{name!r} is not the name of an array")
        if entry["dtype"] == "bfloat16":
            import ml_dtypes  # noqa: F401 (teaches NumPy the name)
        dtype = np.dtype(entry["dtype"])
        shape = tuple(entry["shape"])
        if dtype.hasobject or not shape or min(shape) < 0:
            raise self.damaged(manifest.MANIFEST, f"{name} cannot be {dtype}{list(shape)}")
        try:
            with open(self.folder / name, "rb") as file:
                start = self._check_header(name, file, dtype, shape)
                return mapped(file, scattered=True)[start:].view(dtype).reshape(shape)
        except FileNotFoundError:
            raise self.damaged(name, "it is missing") from None

    def _check_header(
        self, name: str, file: BinaryIO, dtype: np.dtype[Any], shape: tuple[int, ...]
    ) -> int:
        """Where the values start, if the file's header and size are those of such an array."""
        try:
            np.lib.format.read_magic(file)
            with parsing_literal():
                found_shape, is_fortran, found_dtype = np.lib.format.read_array_header_1_0(file)
        except ValueError as error:
            raise self.damaged(name, f"its header does not parse ({error})") from None
        if found_shape != shape or is_fortran or found_dtype != manifest.stored_dtype(dtype):
            raise self.damaged(name, f"its header is not that of {dtype}{list(shape)}")
        start = file.tell()
        size = file.seek(0, io.SEEK_END)
        expected = start + math.prod(shape) * dtype.itemsize
        if size != expected or start % ALIGNMENT:
            raise self.damaged(name, f"it has {size:,} bytes, not {expected:,}")
        return start
