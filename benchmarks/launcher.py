"""Run a command, then print its time and peak memory as a last line of JSON.

Linux counts a parent's peak memory into that of its child, so the parent has to be as small as this one.
"""

import json
import os
import sys
import time

if __name__ == "__main__":
    started = time.perf_counter()
    _, status, usage = os.wait4(os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ), 0)
    seconds = time.perf_counter() - started
    peak_bytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    print("\n" + json.dumps({"seconds": seconds, "peak_bytes": peak_bytes}))
    sys.exit(os.waitstatus_to_exitcode(status))
