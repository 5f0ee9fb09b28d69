"""Reading and writing the bytes of a model file.

A model file is a safetensors file: eight bytes that give the header's length, a JSON header, and
then the arrays. We write that layout ourselves, piece by piece, because the safetensors library
needs every array to be contiguous, which would double the memory of a large model. The library
checks the layout when we read it.
"""

import contextlib
import json
import math
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import safetensors
import xxhash

from factorloom._runtime.files import PathLike, atomic_write
from factorloom._runtime.memory import require_memory
from factorloom._storage.contents import FORMAT_VERSION, Contents
from factorloom._storage.upgrade import upgrade
from factorloom.errors import FactorloomError, ModelFileError, TrainingError

_CHECKSUM = "checksum"  # The last array. It holds the XXH3-64 of every byte before it.
_CHECKSUM_BYTES = 8
_LENGTH_BYTES = 8
_ALIGNMENT = 64
_PIECE_BYTES = 1 << 19

# The loaders of these kinds copy all that they need, so their files can be mapped and not read.
_MAPPED_KINDS = ("click",)

_DTYPES: dict[str, np.dtype] = {
    "BOOL": np.dtype(bool),
    "I8": np.dtype("<i1"),
    "I16": np.dtype("<i2"),
    "I32": np.dtype("<i4"),
    "I64": np.dtype("<i8"),
    "U8": np.dtype("<u1"),
    "U16": np.dtype("<u2"),
    "U32": np.dtype("<u4"),
    "U64": np.dtype("<u8"),
    "F16": np.dtype("<f2"),
    "F32": np.dtype("<f4"),
    "F64": np.dtype("<f8"),
}
_DTYPE_NAMES = {dtype: name for name, dtype in _DTYPES.items()}

# What a loader may raise when a file's contents are not what it expects.
_DECODING_ERRORS = (
    FactorloomError,
    ArithmeticError,
    AttributeError,
    LookupError,
    RecursionError,
    TypeError,
    ValueError,
)


class StoredModel(NamedTuple):
    """A model file that has been read. Its `version` is its checksum, in hexadecimal."""

    kind: str
    contents: Contents
    version: str


def write_model(path: PathLike, kind: str, contents: Contents, mode: int | None = None) -> str:
    """Write a model atomically, and return its version.

    `kind` says which loader reads it. `mode` sets the permissions if the file is new.
    """
    # With the widest types first, every array is aligned without padding.
    arrays = dict(sorted(contents.arrays.items(), key=lambda item: -item[1].itemsize))
    header = _encode_header(kind, contents.meta, arrays)
    checksum = xxhash.xxh3_64(header)
    with atomic_write(path, mode) as file:
        file.write(header)
        for array in arrays.values():
            for piece in _contiguous_pieces(array):
                checksum.update(piece)
                file.write(piece)
        file.write(checksum.digest())
    return checksum.hexdigest()


def _encode_header(kind: str, meta: dict[str, Any], arrays: dict[str, np.ndarray]) -> bytes:
    """Return all that comes before the first array."""
    try:
        meta_text = json.dumps(meta, allow_nan=False, default=lambda number: number.item())
    except ValueError as error:
        message = "the model holds a value that is not finite, and was not saved"
        raise TrainingError(message) from error
    metadata = {"factorloom_format": str(FORMAT_VERSION), "kind": kind, "meta": meta_text}
    header: dict[str, Any] = {"__metadata__": metadata}

    start = 0
    with_checksum = arrays | {_CHECKSUM: np.zeros(_CHECKSUM_BYTES, np.uint8)}
    for name, array in with_checksum.items():
        header[name] = {
            "dtype": _DTYPE_NAMES[array.dtype],
            "shape": array.shape,
            "data_offsets": [start, start + array.nbytes],
        }
        start += array.nbytes

    encoded = json.dumps(header, separators=(",", ":")).encode()
    padding = -(_LENGTH_BYTES + len(encoded)) % _ALIGNMENT
    encoded += b" " * padding
    return len(encoded).to_bytes(_LENGTH_BYTES, "little") + encoded


def _contiguous_pieces(array: np.ndarray) -> Iterator[memoryview]:
    """Yield an array's bytes a few rows at a time, so that no large copy is made."""
    if not array.size:
        return
    array = np.atleast_1d(array)
    rows_per_piece = max(1, _PIECE_BYTES // array[:1].nbytes)
    for start in range(0, len(array), rows_per_piece):
        piece = np.ascontiguousarray(array[start : start + rows_per_piece])
        yield piece.reshape(-1).view(np.uint8).data


def version_of(path: PathLike) -> str:
    """Return a model file's version, without reading the rest of it."""
    with Path(path).open("rb") as file:
        size = file.seek(0, os.SEEK_END)
        file.seek(max(0, size - _CHECKSUM_BYTES))
        return file.read().hex()


def read_model(path: PathLike) -> tuple[str, Contents]:
    """Like `read_versioned`, but return only the kind and the contents."""
    stored = read_versioned(path)
    return stored.kind, stored.contents


def read_versioned(path: PathLike) -> StoredModel:
    """Read a model file, check its layout, format and checksum, and upgrade its contents."""
    raw = _read_bytes(path)
    checksum = raw[-_CHECKSUM_BYTES:].tobytes()
    if xxhash.xxh3_64_digest(raw[:-_CHECKSUM_BYTES].data) != checksum:
        raise ModelFileError(
            f"{path} was altered or damaged after it was saved: its checksum does not match"
        )
    with decoding(path):
        data_start = _LENGTH_BYTES + int.from_bytes(raw[:_LENGTH_BYTES].tobytes(), "little")
        header = json.loads(raw[_LENGTH_BYTES:data_start].tobytes())
        metadata = header.pop("__metadata__")
        del header[_CHECKSUM]
        arrays = {name: _array_view(raw[data_start:], entry) for name, entry in header.items()}
        contents = Contents(dict(json.loads(metadata["meta"])), arrays)
        upgrade(metadata["kind"], contents, int(metadata["factorloom_format"]))
        return StoredModel(metadata["kind"], contents, checksum.hex())


def _read_bytes(path: PathLike) -> np.ndarray:
    """Return the bytes of a file that is laid out as a model, in a format that we know."""
    try:
        with Path(path).open("rb") as file:
            size = file.seek(0, os.SEEK_END)
        require_memory(size, f"the model {path}", "use a larger machine")
        with safetensors.safe_open(path, "numpy") as checked:
            metadata = checked.metadata() or {}
        _check_format(path, metadata.get("factorloom_format"))
        if metadata.get("kind") in _MAPPED_KINDS:
            return np.asarray(np.memmap(path, mode="c"))
        return np.fromfile(path, np.uint8)
    except OSError as error:
        raise ModelFileError(f"cannot read the model {path}: {error.strerror or error}") from error
    except safetensors.SafetensorError as error:
        raise ModelFileError(f"{path} is truncated, or is not a model file ({error})") from error


def _check_format(path: PathLike, file_format: str | None) -> None:
    if file_format is None:
        raise ModelFileError(f"{path} is a safetensors file, but not a Factorloom model")
    with decoding(path):
        if int(file_format) > FORMAT_VERSION:
            raise ModelFileError(
                f"{path} is in model format {file_format}, newer than this release's "
                f"{FORMAT_VERSION}; upgrade Factorloom"
            )


def _array_view(data: np.ndarray, entry: dict[str, Any]) -> np.ndarray:
    """Return the array that an entry of the header describes, as a view of the file's data."""
    count = math.prod(entry["shape"])
    start = entry["data_offsets"][0]
    return np.frombuffer(data, _DTYPES[entry["dtype"]], count, start).reshape(entry["shape"])


@contextlib.contextmanager
def decoding(path: PathLike) -> Iterator[None]:
    """Turn any error that a file's contents cause in the block into a `ModelFileError`."""
    try:
        yield
    except ModelFileError:
        raise
    except _DECODING_ERRORS as error:
        cause = f"{type(error).__name__}: {error}"
        raise ModelFileError(f"{path} is not a usable model ({cause})") from error
