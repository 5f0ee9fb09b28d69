"""Where the benchmarks keep things. Anything under .bench can be deleted, and is made again."""

import os
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BENCH = ROOT / ".bench"
ENVIRONMENTS = BENCH / "envs"
WORKLOADS = BENCH / "data"
CACHE = BENCH / "cache"
RESULTS = BENCH / "results"
REAL_DATA = Path(os.environ.get("FACTORLOOM_DATA", ROOT.parent / "shared" / "data"))
