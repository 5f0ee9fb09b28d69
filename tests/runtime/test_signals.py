"""A command that is signalled at the worst moments."""

import os
import signal
import subprocess
import sys

import pytest

PROGRAM = """
import ctypes, sys, tempfile, time
from factorloom._cli import main
from factorloom._runtime.files import atomic_write
from factorloom._runtime.threads import Workers

def wait(_=None):
    print(flush=True)
    sys.stdin.read()

class in_a_destructor:
    __del__ = wait

def in_workers():
    with Workers(2) as workers:
        workers.map(wait, range(2))

def in_native_code():
    libc, mutex = ctypes.CDLL(None), ctypes.create_string_buffer(64)
    libc.pthread_mutex_lock(mutex)
    print(flush=True)
    libc.pthread_mutex_lock(mutex)  # It never returns to Python.

def command():
    with atomic_write("model") as file, tempfile.TemporaryDirectory():
        file.write(b"today")
        globals()[sys.argv[1]]()

main.main = command
main.run()
"""


def signalled(folder, moment, sent, inherited=signal.SIG_DFL):
    """The status, and all that the folder then holds. It is the temporary folder too."""
    (folder / "model").write_text("yesterday")
    with subprocess.Popen(
        [sys.executable, "-c", PROGRAM, moment],
        cwd=folder,
        env=os.environ | {"TMPDIR": str(folder)},
        preexec_fn=lambda: signal.signal(sent, inherited),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
    ) as process:
        try:
            process.stdout.readline()
            assert (
                len(list(folder.iterdir())) == 4
            )  # With the draft, its lock and the scratch folder.
            process.send_signal(sent)
            if inherited == signal.SIG_IGN:
                process.stdin.close()
            process.wait(60)
        finally:
            process.kill()
    return process.returncode, {
        path.name: path.is_file() and path.read_text() for path in folder.iterdir()
    }


@pytest.mark.parametrize("sent", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
@pytest.mark.parametrize("moment", ["in_a_destructor", "in_workers", "in_native_code"])
def test_a_signal_ends_the_command_and_leaves_nothing_behind(tmp_path, moment, sent):
    assert signalled(tmp_path, moment, sent) == (128 + sent, {"model": "yesterday"})


def test_under_nohup_a_hangup_changes_nothing(tmp_path):
    assert signalled(tmp_path, "wait", signal.SIGHUP, signal.SIG_IGN) == (0, {"model": "today"})
