"""Choose which training rows to hold out for validation.

While the rows are read, each gets a rank: a random number, its position or its time. The rows with
the highest ranks are held out.
"""

from collections.abc import Callable, Mapping

import numpy as np

from factorloom._fm.data.counting import StreamSample
from factorloom._fm.data.rows import Examples
from factorloom._fm.data.sources import Source
from factorloom._runtime.wording import Message
from factorloom._search import holdout_cut
from factorloom._tables import Batch, to_times, try_numbers
from factorloom._tables.times import is_time_name
from factorloom.errors import InputError

_HOLDOUT_SHARE = 0.1
_MAX_HOLDOUT_ROWS = 200_000
_MAX_SHARE_OUT_OF_ORDER = 0.05  # of the steps from one time to the next
_MIN_EPOCH_TIME = 1e8  # A smaller number is no time in seconds since 1970.
_BEFORE_ALL_TIMES = -1e12

TimeReader = Callable[[Batch, str], np.ndarray]


def holdout_share(n_rows: int) -> float:
    return min(_HOLDOUT_SHARE, _MAX_HOLDOUT_ROWS / n_rows)


class HoldoutRanker:
    """Ranks the rows of a source. `method` is "random", "last", a column of times, or None.

    With None, the rows are ranked by time if the first batch is in the order of a column's times.
    """

    def __init__(self, source: Source, method: str | None, seed: int) -> None:
        self.columns = [] if method in (None, "random", "last") else [source.require(str(method))]
        self._source_name = source.name
        self._method = method
        self._ordered_column: str | None = None
        self._read_times: TimeReader | None = None
        self._earliest = np.inf
        self._latest = -np.inf
        # A stream of its own: data that was simulated from the same seed would share the draws.
        self._random = np.random.default_rng([seed, 3])
        self._sample = StreamSample()
        self._n_rows = 0

    @property
    def found_column(self) -> str | None:
        """The column whose order the rows turned out to have. A single date is no order."""
        return self._ordered_column if self._earliest < self._latest else None

    def find_order(self, first_batch: Batch, readers: Mapping[str, TimeReader]) -> None:
        """Look for the finest column of times that is in order. `readers` has those of dates."""
        if self._method:
            return
        epochs = {name: _read_epochs for name in first_batch.cells.columns if is_time_name(name)}
        most_times = 0
        for column, read in sorted((epochs | dict(readers)).items()):
            times = read(first_batch, column)
            n_times = len(np.unique(times)) if _is_in_order(times) else 0
            if n_times > most_times:
                most_times = n_times
                self._ordered_column = column
                self._read_times = read

    def rank(self, batch: Batch) -> np.ndarray:
        """Return the ranks of the next batch's rows."""
        n_rows = len(batch.where.numbers)
        ranks: np.ndarray
        if self._method == "last":
            ranks = self._n_rows + np.arange(n_rows)
        elif self.columns:
            ranks = _read_times(batch, self.columns[0])
        else:
            ranks = self._random.random(n_rows)
        if self._read_times:  # The random numbers break ties.
            times = self._read_times(batch, str(self._ordered_column))
            self._earliest = np.nanmin(times, initial=self._earliest)
            self._latest = np.nanmax(times, initial=self._latest)
            ranks = np.nan_to_num(times, nan=_BEFORE_ALL_TIMES) + ranks
        self._sample.add(ranks)
        self._n_rows += n_rows
        return ranks

    def cutoff(self) -> float:
        """Return the rank above which rows are held out. The top rank is always above it."""
        ranks = self._sample.numbers
        lower_ranks = ranks[ranks < ranks.max()]
        if not lower_ranks.size:
            raise InputError(
                Message(
                    "{source}: the `holdout` column has one value, so no rows are the latest",
                    source=self._source_name,
                )
            )
        return min(holdout_cut(ranks, holdout_share(self._n_rows)), lower_ranks.max())


def split_by_row(
    examples: Examples, ranks: np.ndarray, cutoff: float, random: np.random.Generator
) -> tuple[Examples, Examples]:
    """Return the examples to train on, shuffled, and those that are held out."""
    shuffled = random.permutation(examples.size)
    train_rows = shuffled[ranks[shuffled] <= cutoff]
    holdout_rows = np.flatnonzero(ranks > cutoff)
    return examples.take(train_rows), examples.take(holdout_rows)


def split_by_query(
    examples: Examples, ranks: np.ndarray, cutoff: float, random: np.random.Generator
) -> tuple[Examples, Examples]:
    """Like `split_by_row`, but a query's rows stay together, with the rank of its first row."""
    _, first_rows = np.unique(examples.groups, return_index=True)
    query_ranks = ranks[first_rows]
    query_positions = random.permutation(len(query_ranks))
    shuffled = np.argsort(query_positions[examples.groups], kind="stable")
    is_held_out = query_ranks[examples.groups[shuffled]] > cutoff
    return examples.take(shuffled[~is_held_out]), examples.take(shuffled[is_held_out])


def without_late_classes(holdout: Examples, class_weights: np.ndarray) -> tuple[Examples, Examples]:
    """Return the held-out rows that stay so, and those of classes that are mostly held out.

    A class that appears late must be trained on: no model could be judged by rows of it.
    """
    classes = holdout.labels.astype(np.intp)
    held_out_weights = np.bincount(classes, holdout.row_weights(), len(class_weights))
    is_late = (held_out_weights > class_weights / 2)[classes]
    return holdout.take(np.flatnonzero(~is_late)), holdout.take(np.flatnonzero(is_late))


def _is_in_order(times: np.ndarray) -> bool:
    """Whether times nearly always rise, or nearly always fall. Many series may follow on."""
    if np.isnan(times).mean() > _MAX_SHARE_OUT_OF_ORDER:
        return False
    steps = np.diff(times[~np.isnan(times)])
    rises, falls = np.count_nonzero(steps > 0), np.count_nonzero(steps < 0)
    return bool(min(rises, falls) <= _MAX_SHARE_OUT_OF_ORDER * (rises + falls))


def _read_epochs(batch: Batch, column: str) -> np.ndarray:
    """Read times that are counted from 1970, with NaN for any other cell."""
    numbers = try_numbers(batch.cells.get_column(column), batch.decimal).to_numpy()
    return np.where(numbers >= _MIN_EPOCH_TIME, numbers, np.nan)


def _read_times(batch: Batch, column: str) -> np.ndarray:
    """Read a column of times, or of numbers that rise with time, as numbers."""
    numbers = try_numbers(batch.cells.get_column(column), batch.decimal)
    if not numbers.has_nulls():
        return numbers.to_numpy(writable=True)
    wall_clock, utc_offset = to_times(batch, column)
    is_missing = np.isnan(wall_clock)
    if is_missing.any():
        row = int(is_missing.argmax())
        raise batch.refuse(row, column, "cannot order the rows; every row needs a time")
    return wall_clock - np.nan_to_num(utc_offset)
