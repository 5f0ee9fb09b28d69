"""The bytes of a model file.

The safetensors layout is written here in pieces, because its library wants every array contiguous and would double the
memory of a large model. The library checks the layout on reading.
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
from factorloom.errors import FactorloomError, ModelFileError, TrainingError

_CHECKSUM = "checksum"  # The last array: XXH3-64 of every byte before it.
_COPIED_KINDS = ("click",)  # Their loaders keep no view of the file, so it can be mapped.
_PIECE_BYTES = 1 << 19
_DTYPES = {
    f"{kind.upper()}{8 * size}": np.dtype(f"<{kind}{size}")
    for kind in "iu"
    for size in (1, 2, 4, 8)
}
_DTYPES |= {
    "F16": np.dtype("<f2"),
    "F32": np.dtype("<f4"),
    "F64": np.dtype("<f8"),
    "BOOL": np.dtype(bool),
}
_DTYPE_NAMES = {dtype: name for name, dtype in _DTYPES.items()}


def write_model(path: PathLike, kind: str, contents: Contents, mode: int | None = None) -> str:
    """Write a model atomically, and give its version. `kind` names the loader, and `mode` is for a new file."""
    arrays = sorted(
        contents.arrays.items(), key=lambda item: -item[1].itemsize
    )  # Widest first keeps each aligned.
    try:
        meta = json.dumps(contents.meta, allow_nan=False, default=lambda number: number.item())
    except ValueError as error:
        raise TrainingError(
            "the model holds a value that is not finite, and was not saved"
        ) from error
    header: dict[str, Any] = {
        "__metadata__": {"factorloom_format": str(FORMAT_VERSION), "kind": kind, "meta": meta}
    }
    end = 0
    for name, array in [*arrays, (_CHECKSUM, np.zeros(8, np.uint8))]:
        start, end = end, end + array.nbytes
        header[name] = {
            "dtype": _DTYPE_NAMES[array.dtype],
            "shape": array.shape,
            "data_offsets": [start, end],
        }
    text = json.dumps(header, separators=(",", ":")).encode()
    text += b" " * (-(8 + len(text)) % 64)
    digest = xxhash.xxh3_64()
    with atomic_write(path, mode) as file:
        for piece in _pieces(
            len(text).to_bytes(8, "little") + text, [array for _, array in arrays]
        ):
            digest.update(piece)
            file.write(piece)
        file.write(digest.digest())
    return digest.hexdigest()


def version_of(path: PathLike) -> str:
    """The checksum that a model file ends with."""
    with Path(path).open("rb") as file:
        size = file.seek(0, os.SEEK_END)
        file.seek(max(0, size - 8))
        return file.read().hex()


def _pieces(header: bytes, arrays: list[np.ndarray]) -> Iterator[Any]:
    yield header
    for array in (np.atleast_1d(array) for array in arrays if array.size):
        step = max(1, _PIECE_BYTES // array[:1].nbytes)
        for start in range(0, len(array), step):
            yield np.ascontiguousarray(array[start : start + step]).reshape(-1).view(np.uint8).data


class ModelInFile(NamedTuple):
    kind: str
    contents: Contents
    version: str  # its checksum


def read_model(path: PathLike) -> tuple[str, Contents]:
    return read_versioned(path)[:2]


def read_versioned(path: PathLike) -> ModelInFile:
    """A model file, once its layout, format and checksum have passed."""
    try:
        with Path(path).open("rb") as file:
            require_memory(file.seek(0, os.SEEK_END), f"the model {path}", "use a larger machine")
        with safetensors.safe_open(path, "numpy") as checked:
            version, kind = map((checked.metadata() or {}).get, ("factorloom_format", "kind"))
        raw = (
            np.asarray(np.memmap(path, mode="c"))
            if kind in _COPIED_KINDS
            else np.fromfile(path, np.uint8)
        )
    except OSError as error:
        raise ModelFileError(f"cannot read the model {path}: {error.strerror or error}") from error
    except safetensors.SafetensorError as error:
        raise ModelFileError(f"{path} is truncated, or is not a model file ({error})") from error
    if version is None:
        raise ModelFileError(f"{path} is a safetensors file, but not a Factorloom model")
    with decoding(path):
        if int(version) > FORMAT_VERSION:
            raise ModelFileError(
                f"{path} is in model format {version}, newer than this release's {FORMAT_VERSION}; upgrade Factorloom"
            )
        if xxhash.xxh3_64_digest(raw[:-8].data) != raw[-8:].tobytes():
            raise ModelFileError(
                f"{path} was altered or damaged after it was saved: its checksum does not match"
            )
        data_start = 8 + int.from_bytes(raw[:8].tobytes(), "little")
        header = json.loads(raw[8:data_start].tobytes())
        metadata = header.pop("__metadata__")
        del header[_CHECKSUM]
        arrays = {name: _view(raw[data_start:], entry) for name, entry in header.items()}
        return ModelInFile(
            metadata["kind"],
            Contents(dict(json.loads(metadata["meta"])), arrays),
            raw[-8:].tobytes().hex(),
        )


def _view(data: np.ndarray, entry: dict[str, Any]) -> np.ndarray:
    count, start = math.prod(entry["shape"]), entry["data_offsets"][0]
    return np.frombuffer(data, _DTYPES[entry["dtype"]], count, start).reshape(entry["shape"])


@contextlib.contextmanager
def decoding(path: PathLike) -> Iterator[None]:
    """Report, as a damaged file, whatever a loader trips over in a file's contents."""
    try:
        yield
    except ModelFileError:
        raise
    except (
        FactorloomError,
        LookupError,
        TypeError,
        ValueError,
        AttributeError,
        ArithmeticError,
        RecursionError,
    ) as error:
        raise ModelFileError(
            f"{path} is not a usable model ({type(error).__name__}: {error})"
        ) from error
