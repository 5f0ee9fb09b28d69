"""How a command ends on a signal: at once, with its unfinished files removed.

An exception would not do. One raised inside a destructor or a callback of the compiler is lost, and one that unwinds
waits for every worker thread.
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

_STOPPING = [
    getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)
]
_SHOW_CURSOR = b"\x1b[?25h\n"  # A progress bar hides it.

_scratch_folder: str | None = None  # It holds the command's temporary files.


def exit_on_signals() -> None:
    """From now on, end with the status 128 + n on signal n. It takes over the process, so it is not for the library."""

    def stop(number: int, _frame: object = None) -> NoReturn:
        try:
            remove_unfinished()
            remove_scratch_folder()
            if os.isatty(2):
                os.write(2, _SHOW_CURSOR)
        finally:
            os._exit(128 + number)

    def watch() -> None:
        """Python runs handlers in the main thread, which may be deep in a kernel, in LLVM or in Polars."""
        with reader, writer:
            while True:
                number = reader.recv(1)[0]
                if (
                    signal.getsignal(number) is stop
                ):  # The server sets its own, to finish its requests first.
                    stop(number)

    for number in _STOPPING:
        if signal.getsignal(number) != signal.SIG_IGN:  # As under nohup.
            signal.signal(number, stop)
    _make_scratch_folder()
    reader, writer = socket.socketpair()
    writer.setblocking(False)
    signal.set_wakeup_fd(writer.fileno())
    threading.Thread(target=watch, name="signals", daemon=True).start()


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
