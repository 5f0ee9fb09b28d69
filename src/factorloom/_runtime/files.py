"""Writing files safely: one writer at a time, and a failure leaves the old file whole.

A new version is written to a hidden draft beside its target, which then takes the target's name.
"""

import contextlib
import functools
import glob
import os
import secrets
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

from factorloom._runtime.folders import data_files
from factorloom._runtime.inputs import InputFile
from factorloom._runtime.messages import notice
from factorloom.errors import InputError

if TYPE_CHECKING:
    from filelock import BaseFileLock

PathLike = str | os.PathLike[str]

OWNER_ONLY = 0o600
_DEFAULT_MODE = 0o666  # The umask narrows it.
_DRAFT_TAG_BYTES = 4

# This process's lock files and drafts, oldest first.
_temporary_files: list[Path] = []


def check_output(path: PathLike, *inputs: PathLike | None) -> None:
    """Refuse an output that cannot be written, or that would replace one of the inputs."""
    target = Path(path).resolve()
    if target.is_dir():
        raise InputError(f"{path} is a folder; name a file to write")
    if not target.parent.is_dir():
        raise InputError(f"cannot write {path}: the folder {target.parent} does not exist")
    if not _is_stream(path) and not os.access(target.parent, os.W_OK):
        raise InputError(f"cannot write {path}: the folder is read-only")
    if target.exists() and any(_includes(source, target) for source in inputs if source):
        raise InputError(f"{path} is also an input; choose another name for the output")


def _includes(source: PathLike, file: Path) -> bool:
    """Whether a file is one of those that an input names, or lies in a folder of Parquet."""
    for path in InputFile.of(source).files:
        location = Path(path.paths[0]).resolve()
        if location == file or (location.is_dir() and file in data_files(location)):
            return True
    return False


def mode_of(path: PathLike) -> int:
    """Return a file's permission bits."""
    return stat.S_IMODE(Path(path).stat().st_mode)


@contextlib.contextmanager
def locked(path: PathLike) -> Iterator[None]:
    """Keep every other thread and process from writing `path` during the block, which may nest.

    Hold the lock from reading a file to writing it back, so that no change is lost. Readers need
    no lock.
    """
    if _is_stream(path):
        yield
        return
    import filelock

    check_output(path)
    lock_file = _hidden_sibling(Path(path).resolve(), "lock")
    lock = filelock.FileLock(lock_file, is_singleton=True)
    _acquire(lock, path)
    with contextlib.ExitStack() as on_exit:
        on_exit.callback(lock.release)
        is_outermost = lock.lock_counter == 1
        if is_outermost:
            # Removing the file is safe: a waiting writer notices that, and makes another.
            on_exit.enter_context(_removed_afterwards(lock_file))
        yield


def _acquire(lock: "BaseFileLock", path: PathLike) -> None:
    import filelock

    try:
        try:
            lock.acquire(blocking=False)
        except filelock.Timeout:
            notice(f"Waiting for another writer of {path}")
            lock.acquire()
    except OSError as error:
        raise _write_error(path, error) from error


@contextlib.contextmanager
def atomic_write(path: PathLike, mode: int | None = None) -> Iterator[BinaryIO]:
    """Open a file that replaces `path` once the block has succeeded and its bytes are on disk.

    A replaced file keeps its permissions and, where the system allows, its owner. A new file gets
    the permissions `mode`, or else those that the umask gives.
    """
    if _is_stream(path):
        with Path(path).open("wb") as stream:
            yield stream
        return
    target = Path(path).resolve()
    draft = _hidden_sibling(target, f"{secrets.token_hex(_DRAFT_TAG_BYTES)}.part")
    with locked(path), _removed_afterwards(draft):
        try:
            _remove_stale_drafts(target)
            replaced = target.stat() if target.exists() else None
            final_mode = stat.S_IMODE(replaced.st_mode) if replaced else mode
            draft_mode = _DEFAULT_MODE if final_mode is None else OWNER_ONLY
            with open(draft, "xb", opener=functools.partial(os.open, mode=draft_mode)) as file:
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
    """Remove this process's drafts and lock files, when it is about to exit without unwinding."""
    for path in _temporary_files[::-1]:
        with contextlib.suppress(OSError):
            path.unlink()


@contextlib.contextmanager
def _removed_afterwards(path: Path) -> Iterator[None]:
    _temporary_files.append(path)
    try:
        yield
    finally:
        _temporary_files.remove(path)
        with contextlib.suppress(OSError):
            path.unlink()


def _hidden_sibling(target: Path, suffix: str) -> Path:
    """Return `.NAME.SUFFIX` beside a file. The name is cut so that the whole fits in 255 bytes."""
    name = os.fsencode(target.name)[:200].decode(errors="ignore")
    return target.with_name(f".{name}.{suffix}")


def _remove_stale_drafts(target: Path) -> None:
    """Remove the drafts of writers that were killed, as they may hold data since deleted.

    The caller holds the lock, so no draft is in use.
    """
    any_tag = "[0-9a-f]" * (2 * _DRAFT_TAG_BYTES)
    prefix = glob.escape(_hidden_sibling(target, "").name)
    for draft in target.parent.glob(f"{prefix}{any_tag}.part"):
        draft.unlink(missing_ok=True)


def _copy_owner(source: os.stat_result, draft: Path) -> None:
    if not hasattr(os, "chown"):
        return
    with contextlib.suppress(OSError):  # Any member of a group may give a file to that group.
        os.chown(draft, -1, source.st_gid)
    with contextlib.suppress(OSError):  # Only root may give it to another user.
        os.chown(draft, source.st_uid, -1)


def _write_error(path: PathLike, error: OSError) -> InputError:
    return InputError(f"cannot write {path}: {error.strerror or error}; nothing was replaced")


def _is_stream(path: PathLike) -> bool:
    """Whether this is a pipe or a device such as /dev/stdout, which must be written in place."""
    return Path(path).is_fifo() or Path(path).is_char_device()
