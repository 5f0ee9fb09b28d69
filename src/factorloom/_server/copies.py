"""The server's own copy of a model, which every worker maps.

A copy is an open file with no name. Nobody else can open or delete it, and the system frees it
when the last process that holds it ends. The file holds the model's arrays, and then a footer: a
pickle of everything else, the positions of the arrays, and lastly the footer's own length.
"""

import contextlib
import mmap
import os
import pickle
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, replace
from multiprocessing import reduction
from typing import IO, Any

from factorloom._runtime.files import OWNER_ONLY
from factorloom.errors import FactorloomError

_ALIGNMENT = 64
_LENGTH_BYTES = 8


@dataclass(frozen=True)
class ModelCopy:
    """An open copy. Whoever holds one must `close` it. A mapping of it stays valid after that."""

    name: str
    kind: str
    version: str
    descriptor: int

    def close(self) -> None:
        os.close(self.descriptor)


def write_copy(value: object) -> int:
    """Write `value` to a file with no name, and return the file's descriptor.

    The temporary folder is tried before memory, because the system can drop pages that are backed
    by a disk when memory is short.
    """
    try:
        return _write_new_file(tempfile.TemporaryFile, value)
    except OSError as error:
        cause = error.strerror or error
    if hasattr(os, "memfd_create"):
        with contextlib.suppress(OSError):
            return _write_new_file(_file_in_memory, value)
    raise FactorloomError(
        f"cannot write the workers' copy of the model: {cause}; set TMPDIR to a folder with room"
    )


def map_copy(copy: ModelCopy) -> Any:
    """Return the value in a copy. Its arrays are mapped copy-on-write, so workers share them."""
    data = memoryview(mmap.mmap(copy.descriptor, 0, access=mmap.ACCESS_COPY))
    footer_length = int.from_bytes(data[-_LENGTH_BYTES:])
    pickled, spans = pickle.loads(data[-_LENGTH_BYTES - footer_length :])
    return pickle.loads(pickled, buffers=[data[start:stop] for start, stop in spans])


def send(pipe: Any, message: object, pid: int | None) -> None:
    """Send a message to the process `pid`. A `ModelCopy` takes its open file along."""
    pipe.send(message)
    if isinstance(message, ModelCopy):
        handle = message.descriptor
        if sys.platform == "win32":
            import msvcrt

            handle = msvcrt.get_osfhandle(handle)
        reduction.send_handle(pipe, handle, pid)


def receive(pipe: Any) -> Any:
    """Wait for the next message from `send`, and return it."""
    message = pipe.recv()
    if not isinstance(message, ModelCopy):
        return message
    descriptor = reduction.recv_handle(pipe)
    if sys.platform == "win32":
        import msvcrt

        descriptor = msvcrt.open_osfhandle(descriptor, os.O_RDONLY)
    return replace(message, descriptor=descriptor)


def _file_in_memory() -> IO[bytes]:
    descriptor = os.memfd_create("factorloom-model")
    os.fchmod(descriptor, OWNER_ONLY)
    return os.fdopen(descriptor, "w+b")


def _write_new_file(create: Callable[[], IO[bytes]], value: object) -> int:
    """Use plain writes, which raise an error when space runs out. A mapped write would crash."""
    buffers: list[pickle.PickleBuffer] = []
    pickled = pickle.dumps(value, protocol=5, buffer_callback=buffers.append)
    with create() as file:
        spans = []
        for buffer in buffers:
            file.write(bytes(-file.tell() % _ALIGNMENT))
            start = file.tell()
            file.write(buffer.raw())
            spans.append((start, file.tell()))
        footer = pickle.dumps((pickled, spans))
        file.write(footer)
        file.write(len(footer).to_bytes(_LENGTH_BYTES))
        file.flush()
        return os.dup(file.fileno())
