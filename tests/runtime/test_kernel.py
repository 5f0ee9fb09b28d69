"""The disk cache, on a small package whose kernel inlines a helper from another file."""

import ctypes
import os
import resource
import subprocess
import sys

import pytest

KERNEL = """
from factorloom._runtime.kernel import kernel
from toy.helper import gain

@kernel
def scale(number):
    return number * gain()
"""
HELPER = """
from factorloom._runtime.kernel import inline

@inline
def gain():
    return {}
"""
CALL = "from toy.kernels import scale; print(scale(1), scale(0.5), len(scale.stats.cache_misses))"


def restrict(largest_file):
    resource.setrlimit(resource.RLIMIT_FSIZE, (largest_file, largest_file))
    if os.geteuid() == 0 and sys.platform == "linux":
        ctypes.CDLL(None).prctl(
            24, 1
        )  # Drop CAP_DAC_OVERRIDE, so that root too obeys a file's permissions.


class Toy:
    def __init__(self, folder):
        self.folder = folder
        (folder / "toy").mkdir()
        (folder / "toy/kernels.py").write_text(KERNEL)
        self.install(gain=2)

    def install(self, gain):
        (self.folder / "toy/helper.py").write_text(HELPER.format(gain))

    def run(self, code=CALL, largest_file=resource.RLIM_INFINITY):
        """Two results, and how many signatures were compiled."""
        done = subprocess.run(
            [sys.executable, "-B", "-c", code],
            cwd=self.folder,
            env=os.environ
            | {"NUMBA_CACHE_DIR": str(self.folder / "cache"), "NUMBA_DISABLE_JIT": "0"},
            preexec_fn=lambda: restrict(largest_file),
            capture_output=True,
            text=True,
            timeout=120,
        )
        assert (done.returncode, done.stderr) == (0, "")
        return done.stdout.strip()

    def cached(self, pattern="*.nb?"):
        return sorted((self.folder / "cache").rglob(pattern))


@pytest.fixture
def toy(tmp_path):
    toy = Toy(tmp_path)
    assert toy.run() == "2 1.0 2"
    return toy


def test_an_upgrade_replaces_the_cached_code(toy):
    old = toy.cached()
    assert toy.run() == "2 1.0 0"
    toy.install(gain=3)
    assert toy.run() == "3 1.5 2"
    assert len(toy.cached()) == len(old) and not set(toy.cached()) & set(old)


def test_a_disk_that_fills_after_an_upgrade_never_gives_old_code(toy):
    room_for_the_index_alone = toy.cached("*.nbi")[0].stat().st_size + 100
    assert all(file.stat().st_size > room_for_the_index_alone for file in toy.cached("*.nbc"))
    toy.install(gain=3)
    assert toy.run(largest_file=room_for_the_index_alone) == "3 1.5 2"
    assert toy.run() == "3 1.5 2"


@pytest.mark.parametrize("pattern", ["*.nbi", "*.nbc"])
def test_a_damaged_cache_is_mended(toy, pattern):
    for file in toy.cached(pattern):
        file.write_bytes(file.read_bytes()[:100])
    assert toy.run() == "2 1.0 2"
    assert toy.run() == "2 1.0 0"


def test_code_saved_under_another_signature_is_not_run(toy):
    first, second = toy.cached("*.nbc")
    first.write_bytes(second.read_bytes())
    assert toy.run().startswith("2 1.0 ")


def test_the_users_own_functions_are_cached_as_they_asked(toy):
    (toy.folder / "own.py").write_text("import numba\n@numba.njit(cache=True)\ndef own(): return 7")
    assert toy.run("import toy.kernels, own; print(own.own())") == "7"
    assert len(toy.cached("own.own-*.nb?")) == 2


def test_a_read_only_cache_is_used_and_what_it_lacks_is_compiled(toy):
    before = toy.cached()
    for path in [toy.folder / "cache", *(toy.folder / "cache").rglob("*")]:
        path.chmod(0o555)
    assert toy.run() == "2 1.0 0"
    assert toy.run(f"import os; os.environ['NUMBA_CPU_NAME'] = 'generic'; {CALL}") == "2 1.0 2"
    assert toy.cached() == before
