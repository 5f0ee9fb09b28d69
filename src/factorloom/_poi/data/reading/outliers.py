"""Find single values that would affect every other check-in: a mistyped year or position."""

import numpy as np
import polars as pl

from factorloom._poi.data.geography import distance_km, points_km

FAR_KM = 10

_DAY = 86_400
_YEAR = 365 * _DAY
_TIMES_BEFORE_GAP = 10  # These show how sparse the data is near a gap.


def stray_times(seconds: np.ndarray) -> np.ndarray:
    """Return which times lie beyond a wide gap, at either end of the data."""
    ordered = np.sort(seconds[~np.isnan(seconds)])
    if len(ordered) < 3:
        return np.zeros(len(seconds), bool)
    latest = _last_before_gap(ordered)
    earliest = -_last_before_gap(-ordered[::-1])
    return (seconds > latest) | (seconds < earliest)


def mend_positions(coordinates: np.ndarray, place: np.ndarray) -> int:
    """Move the check-ins that lie far from most of their place's to its median position.

    This changes `coordinates` in place, and returns the number of check-ins that were moved.
    """
    rows = np.flatnonzero(~np.isnan(coordinates[:, 0]))
    positions = coordinates[rows]
    place = place[rows]
    place_median = pl.all().quantile(0.5, "lower").over(pl.lit(pl.Series(place)))
    table = pl.DataFrame(positions, ["lat", "lon"], orient="row")
    usual = table.select(place_median).to_numpy(writable=True)
    is_far = distance_km(positions, usual) > FAR_KM
    if not is_far.any():
        return 0

    n_at_place = np.bincount(place)[place]
    n_far_at_place = np.bincount(place, is_far)[place]
    must_move = is_far & (2 * n_far_at_place < n_at_place)
    is_tied = (n_at_place == 2) & (n_far_at_place > 0)
    if is_tied.any() and not is_tied.all():
        true_rows, false_rows = _break_ties(positions, usual, place, is_tied)
        usual[false_rows] = positions[true_rows]
        must_move[false_rows] = True
    coordinates[rows[must_move]] = usual[must_move]
    return int(np.count_nonzero(must_move))


def _last_before_gap(ordered: np.ndarray) -> float:
    """Return the time before the first wide gap in the last fifth, or else the last time.

    The more times a gap would cut off, the wider it must be.
    """
    size = len(ordered)
    quarter = (size + 1) // 4
    span = 2 * (ordered[size - 1 - quarter] - ordered[quarter])
    n_cut_off = np.arange(max(1, size // 5), 0, -1)
    before_gap = size - 1 - n_cut_off
    gaps = ordered[before_gap + 1] - ordered[before_gap]

    cuts_a_few = n_cut_off <= min(10, 1 + size // 100)
    cuts_one_percent = n_cut_off <= size // 100
    min_gap = np.select(
        [cuts_a_few, cuts_one_percent],
        [max(14 * _DAY, span / 50), max(_YEAR / 2, span)],
        default=max(10 * _YEAR, span),
    )
    # Wide gaps are to be expected where the data is sparse, and in a small table.
    a_little_earlier = np.maximum(before_gap - _TIMES_BEFORE_GAP, quarter)
    min_gap = np.maximum(min_gap, 2 * (ordered[before_gap] - ordered[a_little_earlier]))
    min_gap = np.maximum(min_gap, 50 * _YEAR / size)

    is_wide = gaps > min_gap
    return float(ordered[before_gap[is_wide.argmax()]] if is_wide.any() else ordered[-1])


def _break_ties(
    positions: np.ndarray, usual: np.ndarray, place: np.ndarray, is_tied: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the true and the false row of each place that has just two, far apart.

    The true one is nearer to some other place.
    """
    from scipy.spatial import cKDTree

    by_place = np.argsort(place[is_tied], kind="stable")
    pairs = np.flatnonzero(is_tied)[by_place].reshape(-1, 2)
    _, first_rows = np.unique(place[~is_tied], return_index=True)
    other_places = cKDTree(points_km(usual[~is_tied][first_rows]))
    km_to_nearest, _ = other_places.query(points_km(positions[pairs]))
    first_is_true = km_to_nearest[:, 0] < km_to_nearest[:, 1]
    true_rows = np.where(first_is_true, pairs[:, 0], pairs[:, 1])
    false_rows = np.where(first_is_true, pairs[:, 1], pairs[:, 0])
    return true_rows, false_rows
