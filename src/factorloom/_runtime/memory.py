"""Large allocations: refusing early those that cannot fit, and aligning them for vector loads."""

import contextlib
import ctypes
import math
import os
import sys
from pathlib import Path

import numpy as np

from factorloom.errors import InputError

_CACHE_LINE_BYTES = 64
_FLOAT_BYTES = 4
_MIN_BYTES_TO_CHECK = 1e7
_MAX_SHARE_OF_MEMORY = 0.8
# The file that holds a control group's limit, by controller. In cgroup v2 that has no name.
_CGROUP_LIMIT_FILES = {"": "memory.max", "memory": "memory.limit_in_bytes"}


def memory_limit() -> float:
    """Return the bytes that the machine, the container and the process's limits all allow."""
    if sys.platform == "win32":
        return math.inf
    import resource

    physical = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    address_space, _ = resource.getrlimit(resource.RLIMIT_AS)
    data, _ = resource.getrlimit(resource.RLIMIT_DATA)
    limits = [physical, address_space, data, *cgroup_memory_limits()]
    return min(limit for limit in limits if limit > 0)


def cgroup_memory_limits(root: Path = Path("/")) -> list[int]:
    """Return the limits of this process's control group and those above it, in cgroup v2 and v1."""
    groups = _cgroup_paths(root)
    limits = []
    for controller, file_name in _CGROUP_LIMIT_FILES.items():
        # A container may see its own group at the top of the mount, whatever path it is told.
        group = Path(groups.get(controller, "").lstrip("/"))
        for level in (group, *group.parents):
            limit_file = root / "sys/fs/cgroup" / controller / level / file_name
            with contextlib.suppress(OSError, ValueError):  # With no limit, the file says `max`.
                limits.append(int(limit_file.read_text()))
    return limits


def _cgroup_paths(root: Path) -> dict[str, str]:
    """Return the path of this process's group, by controller."""
    groups = {}
    with contextlib.suppress(OSError, ValueError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            groups.update(dict.fromkeys(controllers.split(","), path))
    return groups


def describe_bytes(size: float) -> str:
    """Return a size as text, such as `1.5 GB`."""
    for unit, scale in (("TB", 1e12), ("GB", 1e9), ("MB", 1e6)):
        if size >= scale:
            return f"{size / scale:,.1f} {unit}"
    return f"{size / 1e3:.1f} kB"


def require_memory(size: float, what: str, advice: str) -> None:
    """Refuse `what`, before it is allocated, if its `size` in bytes is most of the memory."""
    if size <= _MIN_BYTES_TO_CHECK:
        return
    limit = memory_limit()
    if size > _MAX_SHARE_OF_MEMORY * limit:
        need = f" needs {describe_bytes(size)} of memory, of {describe_bytes(limit)} in all; "
        raise InputError(what + need + advice)


def aligned_zeros(*shape: int) -> np.ndarray:
    """Return float32 zeros that start on a cache line."""
    size = math.prod(shape)
    spare = 2 * _CACHE_LINE_BYTES // _FLOAT_BYTES
    block = np.zeros(size + spare, np.float32)
    bytes_to_next_line = -block.ctypes.data % _CACHE_LINE_BYTES
    start = bytes_to_next_line // _FLOAT_BYTES
    return block[start : start + size].reshape(shape)


def release_freed_memory() -> None:
    """Make glibc return the freed memory between live blocks, which a large array cannot use."""
    if sys.platform == "linux":
        libc = ctypes.CDLL(None)
        if hasattr(libc, "malloc_trim"):
            libc.malloc_trim(0)
