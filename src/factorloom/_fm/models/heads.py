"""A model's *heads*: the sets of weights that each give one score.

A model of three or more classes has a head for each class. Any other model has one head.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from factorloom._fm.data.rows import EncodedRows, Examples
from factorloom._fm.losses.multinomial import class_turns
from factorloom._fm.models.weights import Weights
from factorloom._runtime.threads import Workers

Heads = Sequence[Weights]


def score_heads(heads: Heads, rows: EncodedRows, workers: Workers | None = None) -> np.ndarray:
    """Return each row's score or, with several heads, rows × classes."""
    if len(heads) == 1:
        return heads[0].score(rows, workers)
    return np.column_stack([head.score(rows, workers) for head in heads])


def samples_of(members: Sequence[Weights], n_heads: int) -> list[Heads]:
    """Split the weights of one or more samples, which lie one after another, into their heads."""
    return [members[start : start + n_heads] for start in range(0, len(members), n_heads)]


def head_turns(
    heads: Heads, examples: Examples, scores: np.ndarray | None = None
) -> Iterator[tuple[int, Examples]]:
    """Yield each head's number with the examples that it must learn before the next is asked for.

    `scores` are those of `score_heads`, if the caller already has them.
    """
    if len(heads) == 1:
        yield 0, examples
        return
    rows = examples.rows
    if scores is None:
        scores = score_heads(heads, rows)
    for number, offsets in class_turns(scores, lambda number: heads[number].score(rows)):
        labels = (examples.labels == number).astype(np.float32)
        yield number, examples._replace(rows=rows._replace(offsets=offsets), labels=labels)
