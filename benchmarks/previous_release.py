"""The previous release as a contender. Its source comes from the repository's history."""

import functools
import io
import subprocess
import tarfile

from benchmarks.folders import BENCH, ROOT
from benchmarks.processes import Missing

COMMIT = "f20dfc9"
NAME = f"Factorloom at {COMMIT}"


@functools.cache
def environment() -> dict[str, str]:
    """Return the variables under which Python imports that release, with our dependencies."""
    folder = BENCH / "releases" / COMMIT
    if not folder.exists():
        archive = subprocess.run(["git", "archive", COMMIT, "src"], cwd=ROOT, capture_output=True)
        if archive.returncode:
            raise Missing(f"this clone does not have commit {COMMIT}")
        with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
            files.extractall(folder, filter="data")
    return {"PYTHONPATH": str(folder / "src")}
