"""Large allocations: refused early when they cannot fit, and aligned for vector loads."""

import contextlib
import ctypes
import math
import os
import sys
from pathlib import Path

import numpy as np

from factorloom.errors import InputError

_CACHE_LINE = 64
_CGROUP_LIMIT_FILES = {
    "": "memory.max",
    "memory": "memory.limit_in_bytes",
}  # by controller; v2's has no name


def memory_limit() -> float:
    """The bytes that this process may use: the least of the machine's, the container's and its own limit."""
    if sys.platform == "win32":
        return math.inf
    import resource

    limits = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")]
    limits += [resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA)]
    limits += cgroup_memory_limits()
    return min(limit for limit in limits if limit > 0)


def cgroup_memory_limits(root: Path = Path("/")) -> list[int]:
    """The limits of this process's control group and of those above it, in cgroup v2 and v1."""
    groups = _own_cgroups(root)
    limits = []
    for controller, file_name in _CGROUP_LIMIT_FILES.items():
        # A container may see its own group at the top of the mount, whatever path it is told.
        group = Path(groups.get(controller, "").lstrip("/"))
        for level in (group, *group.parents):
            limit_file = root / "sys/fs/cgroup" / controller / level / file_name
            with contextlib.suppress(OSError, ValueError):  # No limit is written `max`.
                limits.append(int(limit_file.read_text()))
    return limits


def _own_cgroups(root: Path) -> dict[str, str]:
    """The path of this process's group, by controller."""
    groups = {}
    with contextlib.suppress(OSError, ValueError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            groups.update(dict.fromkeys(controllers.split(","), path))
    return groups


def describe_bytes(size: float) -> str:
    """A size such as `1.5 GB`."""
    for unit, scale in (("TB", 1e12), ("GB", 1e9), ("MB", 1e6)):
        if size >= scale:
            return f"{size / scale:,.1f} {unit}"
    return f"{size / 1e3:.1f} kB"


def require_memory(size: float, what: str, advice: str) -> None:
    """Refuse, before it is allocated, something that would take most of the memory."""
    if size > 1e7 and size > 0.8 * (limit := memory_limit()):
        raise InputError(
            f"{what} needs {describe_bytes(size)} of memory, of {describe_bytes(limit)} in all; {advice}"
        )


def aligned_zeros(*shape: int) -> np.ndarray:
    """Float32 zeros that start on a cache line. NumPy asks for huge pages for large ones."""
    size = math.prod(shape)
    block = np.zeros(size + 2 * _CACHE_LINE // 4, np.float32)
    skip = -block.ctypes.data % _CACHE_LINE // 4
    return block[skip : skip + size].reshape(shape)


def release_freed_memory() -> None:
    """glibc keeps what was freed between live blocks, where a large new array cannot use it."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)
