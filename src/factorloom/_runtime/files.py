"""Writing files so that a failure leaves the old one whole."""

import contextlib
import os
import secrets
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from factorloom.errors import InputError

PathLike = str | os.PathLike[str]

_drafts: set[Path] = set()


def check_output(path: PathLike, *inputs: PathLike | None) -> None:
    """Refuse, before any work is done, an output that cannot be written or that would replace an input."""
    target = Path(path).resolve()
    if target.is_dir():
        raise InputError(f"{path} is a folder; name a file to write")
    if not target.parent.is_dir():
        raise InputError(f"cannot write {path}: the folder {target.parent} does not exist")
    if not _is_stream(Path(path)) and not os.access(target.parent, os.W_OK):
        raise InputError(f"cannot write {path}: the folder is read-only")
    if any(source is not None and Path(source).resolve() == target for source in inputs):
        raise InputError(f"{path} is also an input; choose another name for the output")


@contextlib.contextmanager
def atomic_write(path: PathLike) -> Iterator[BinaryIO]:
    """Write beside `path`, and take its place only once the block has ended well and the bytes are on disk."""
    if _is_stream(Path(path)):
        with Path(path).open("wb") as stream:
            yield stream
        return
    check_output(path)
    target = Path(path).resolve()
    draft = target.with_name(f".{target.name[:200]}.{secrets.token_hex(4)}.part")
    _drafts.add(draft)
    try:
        with draft.open("xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror or error}; nothing was replaced") from error
    finally:
        draft.unlink(missing_ok=True)
        _drafts.discard(draft)


def remove_drafts() -> None:
    """Remove what `atomic_write` has in hand, for a process that is about to end without unwinding."""
    for draft in list(_drafts):
        with contextlib.suppress(OSError):
            draft.unlink()


def _is_stream(path: Path) -> bool:
    """A pipe or device, such as /dev/stdout, which must be written in place."""
    return path.is_fifo() or path.is_char_device()
