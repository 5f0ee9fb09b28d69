"""Writing files: one writer at a time, and so that a failure leaves the old file whole."""

import contextlib
import functools
import glob
import os
import secrets
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from factorloom._runtime.messages import notice
from factorloom.errors import InputError

PathLike = str | os.PathLike[str]

OWNER_ONLY = 0o600
_ANYONE = 0o666  # The umask narrows it.
_DRAFT_TAG_BYTES = 4

_unfinished: list[Path] = []  # This process's lock files and drafts, oldest first.


def check_output(path: PathLike, *inputs: PathLike | None) -> None:
    """Refuse, before any work is done, an output that cannot be written or that would replace an input."""
    target = Path(path).resolve()
    if target.is_dir():
        raise InputError(f"{path} is a folder; name a file to write")
    if not target.parent.is_dir():
        raise InputError(f"cannot write {path}: the folder {target.parent} does not exist")
    if not _is_stream(path) and not os.access(target.parent, os.W_OK):
        raise InputError(f"cannot write {path}: the folder is read-only")
    if any(source is not None and Path(source).resolve() == target for source in inputs):
        raise InputError(f"{path} is also an input; choose another name for the output")


def mode_of(path: PathLike) -> int:
    """A file's permission bits, for a file that is derived from it."""
    return stat.S_IMODE(Path(path).stat().st_mode)


@contextlib.contextmanager
def locked(path: PathLike) -> Iterator[None]:
    """Keep every other thread and process from writing `path` during the block. Blocks may be nested.

    Hold it from reading a file to writing it back, so that no change is lost. Readers need no lock.
    """
    if _is_stream(path):
        yield
        return
    import filelock

    check_output(path)
    lock_file = _beside(Path(path).resolve(), "lock")
    lock = filelock.FileLock(lock_file, is_singleton=True)
    try:
        try:
            lock.acquire(blocking=False)
        except filelock.Timeout:
            notice(f"Waiting for another writer of {path}")
            lock.acquire()
    except OSError as error:
        raise _write_error(path, error) from error
    with contextlib.ExitStack() as on_exit:
        on_exit.callback(lock.release)
        if (
            lock.lock_counter == 1
        ):  # A waiter notices that its lock file has gone, and makes another.
            on_exit.enter_context(_temporary(lock_file))
        yield


@contextlib.contextmanager
def atomic_write(path: PathLike, mode: int | None = None) -> Iterator[BinaryIO]:
    """Write beside `path`, and take its place only once the block has ended well and the bytes are on disk.

    A replaced file keeps its mode and, where the system allows, its owner. A new file gets `mode`, or else the umask's.
    """
    if _is_stream(path):
        with Path(path).open("wb") as stream:
            yield stream
        return
    target = Path(path).resolve()
    draft = _beside(target, f"{secrets.token_hex(_DRAFT_TAG_BYTES)}.part")
    with locked(path), _temporary(draft):
        try:
            _remove_stale_drafts(target)
            replaced = target.stat() if target.exists() else None
            final_mode = stat.S_IMODE(replaced.st_mode) if replaced else mode
            opener = functools.partial(os.open, mode=_ANYONE if final_mode is None else OWNER_ONLY)
            with open(draft, "xb", opener=opener) as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            if replaced:
                _copy_owner(replaced, draft)
            if final_mode is not None:
                draft.chmod(final_mode)
            draft.replace(target)
        except OSError as error:
            raise _write_error(path, error) from error


def remove_unfinished() -> None:
    """Remove this process's drafts and lock files, when it is about to end without unwinding."""
    for path in _unfinished[::-1]:
        with contextlib.suppress(OSError):
            path.unlink()


@contextlib.contextmanager
def _temporary(path: Path) -> Iterator[None]:
    _unfinished.append(path)
    try:
        yield
    finally:
        _unfinished.remove(path)
        with contextlib.suppress(OSError):
            path.unlink()


def _beside(target: Path, suffix: str) -> Path:
    """A hidden file's path. The name is cut to leave room for the suffix within a file system's 255 bytes."""
    name = os.fsencode(target.name)[:200].decode(errors="ignore")
    return target.with_name(f".{name}.{suffix}")


def _remove_stale_drafts(target: Path) -> None:
    """The caller holds the lock, so any draft is a killed writer's. It may hold data that has since been deleted."""
    any_tag = "[0-9a-f]" * (2 * _DRAFT_TAG_BYTES)
    prefix = glob.escape(_beside(target, "").name)
    for draft in target.parent.glob(f"{prefix}{any_tag}.part"):
        draft.unlink(missing_ok=True)


def _copy_owner(source: os.stat_result, draft: Path) -> None:
    if not hasattr(os, "chown"):
        return
    with contextlib.suppress(OSError):  # Any member of a group may give a file to it.
        os.chown(draft, -1, source.st_gid)
    with contextlib.suppress(OSError):  # Only root may give it to another user.
        os.chown(draft, source.st_uid, -1)


def _write_error(path: PathLike, error: OSError) -> InputError:
    return InputError(f"cannot write {path}: {error.strerror or error}; nothing was replaced")


def _is_stream(path: PathLike) -> bool:
    """A pipe or device, such as /dev/stdout, which must be written in place."""
    return Path(path).is_fifo() or Path(path).is_char_device()
