"""Ending a command on a signal: at once, and with its unfinished files removed.

Raising an exception would not work. One that is raised inside a destructor or a callback of the
compiler is lost, and one that unwinds has to wait for every worker thread.
"""

import atexit
import contextlib
import os
import shutil
import signal
import socket
import tempfile
import threading
from typing import NoReturn

from factorloom._runtime.files import remove_unfinished

_STOP_SIGNALS = [
    getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)
]
_STANDARD_ERROR = 2
_SHOW_CURSOR = b"\x1b[?25h\n"  # A progress bar hides it.

_scratch_folder: str | None = None  # It holds the command's temporary files.


def exit_on_signals() -> None:
    """From now on, exit with the status 128 + n on signal n.

    This takes over the process, so only the command may call it.
    """
    for number in _STOP_SIGNALS:
        if signal.getsignal(number) != signal.SIG_IGN:  # nohup makes a process ignore SIGHUP.
            signal.signal(number, _clean_up_and_exit)
    _make_scratch_folder()
    reader, writer = socket.socketpair()
    writer.setblocking(False)
    signal.set_wakeup_fd(writer.fileno())
    threading.Thread(target=_watch, args=(reader, writer), name="signals", daemon=True).start()


def _watch(reader: socket.socket, writer: socket.socket) -> None:
    """Handle signals in a thread of their own, as their numbers arrive on a socket.

    Python runs handlers in the main thread, which may be busy in a kernel, in LLVM or in Polars.
    """
    with reader, writer:
        while True:
            number = reader.recv(1)[0]
            # The server replaces the handler, so that it can finish its requests first.
            if signal.getsignal(number) is _clean_up_and_exit:
                _clean_up_and_exit(number)


def _clean_up_and_exit(number: int, _frame: object = None) -> NoReturn:
    try:
        remove_unfinished()
        remove_scratch_folder()
        if os.isatty(_STANDARD_ERROR):
            os.write(_STANDARD_ERROR, _SHOW_CURSOR)
    finally:
        os._exit(128 + number)


def remove_scratch_folder() -> None:
    """Remove the command's temporary files. Later ones go to the system's temporary folder."""
    global _scratch_folder
    if _scratch_folder:
        shutil.rmtree(_scratch_folder, ignore_errors=True)
        _scratch_folder = None
        tempfile.tempdir = None


def _make_scratch_folder() -> None:
    global _scratch_folder
    with contextlib.suppress(OSError):  # Most commands need no temporary files.
        _scratch_folder = tempfile.mkdtemp(prefix="factorloom-")
        tempfile.tempdir = _scratch_folder
        atexit.register(remove_scratch_folder)
