"""Data too small to hold any out."""

import numpy as np

from factorloom._click.data.dataset import Dataset
from factorloom._click.training_data import ROWS_FOR_A_HOLDOUT


def merge_equal_rows(data: Dataset) -> Dataset:
    """Sort a few rows and merge equal ones, so that neither their order nor weights for repeats change the model."""
    if data.size >= ROWS_FOR_A_HOLDOUT or data.has_groups:
        return data
    examples, firsts = data.whole(), dict[bytes, int]()
    weights = np.zeros(examples.size)
    for row, weight in enumerate(examples.row_weights()):
        one = examples.rows.span(row, row + 1)
        parts = examples.labels[row], one.features, one.token_fields(), one.token_values()
        weights[firsts.setdefault(b"".join(part.tobytes() for part in parts), row)] += weight
    chosen = np.array([firsts[key] for key in sorted(firsts)])
    return Dataset.of(examples.take(chosen)._replace(weights=weights[chosen].astype(np.float32)), len(data.counts))
