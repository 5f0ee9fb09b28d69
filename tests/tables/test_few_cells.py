"""Small columns take shorter routes, to the same result."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

from factorloom._tables import FEW_CELLS, open_table, to_text, to_texts
from factorloom._tables.options import ReadOptions

TEXTS = ["a", "B7", "007", "", " a", "12.0", "1e+05", "True", "FALSE", "é", "e\u0301", "１２", "a b", "1,5", None]


@pytest.mark.parametrize("decimal", ".,")
def test_texts_as_a_list(decimal):
    random = np.random.default_rng(0)
    for _ in range(100):
        series = pl.Series([TEXTS[at] for at in random.integers(len(TEXTS), size=random.integers(4))], dtype=pl.String)
        assert to_texts(series, decimal) == to_text(series, decimal).to_list()


def test_a_small_pandas_frame_reads_as_a_large_one_does():
    columns = {"text": ["a", np.nan, None], "mixed": ["a", 1, 2.5], "float": [1.5, np.nan, 2], "whole": [1, 2, 2**62]}
    small = pd.DataFrame(columns)
    large = pd.concat([small] * FEW_CELLS)
    first, second = (open_table(frame, ReadOptions()).read().cells for frame in (small, large))
    assert first.schema == second.schema
    assert first.equals(second.head(3))
