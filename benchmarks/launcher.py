"""Run a command, and then print its times and peak memory as a last line of JSON.

Linux counts a parent's peak memory into its child's, so the parent has to be as small as this one.
"""

import json
import os
import sys
import time

if __name__ == "__main__":
    started = time.perf_counter()
    pid = os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ)
    _, status, usage = os.wait4(pid, 0)
    seconds = time.perf_counter() - started
    peak_bytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    cpu_seconds = usage.ru_utime + usage.ru_stime
    figures = {"seconds": seconds, "cpu_seconds": cpu_seconds, "peak_bytes": peak_bytes}
    print("\n" + json.dumps(figures))
    sys.exit(os.waitstatus_to_exitcode(status))
