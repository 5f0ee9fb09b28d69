"""Small columns take shorter routes, to the same result."""

import numpy as np
import pandas as pd

from factorloom._tables import FEW_CELLS, open_table
from factorloom._tables.options import ReadOptions


def test_a_small_pandas_frame_reads_as_a_large_one_does():
    columns = {
        "text": ["a", np.nan, None],
        "mixed": ["a", 1, 2.5],
        "float": [1.5, np.nan, 2],
        "whole": [1, 2, 2**62],
    }
    small = pd.DataFrame(columns)
    large = pd.concat([small] * FEW_CELLS)
    first, second = (open_table(frame, ReadOptions()).read().cells for frame in (small, large))
    assert first.schema == second.schema
    assert first.equals(second.head(3))
