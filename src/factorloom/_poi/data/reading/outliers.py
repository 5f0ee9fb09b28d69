"""Single values that would change what all the other check-ins get: a mistyped year, or a far-off position."""

import numpy as np
import polars as pl

from factorloom._poi.data.geography import distance_km, points_km

_DAY, _YEAR = 86_400, 365 * 86_400
_INNER = 10  # The check-ins next to a gap, which show how sparse the data is there.
FAR_KM = 10


def stray_times(seconds: np.ndarray) -> np.ndarray:
    """Which times lie beyond a wide gap at either end. The wider the gap, the more of them it may cut off."""
    ordered = np.sort(seconds[~np.isnan(seconds)])
    if len(ordered) < 3:
        return np.zeros(len(seconds), bool)
    return (seconds > _last_usual(ordered)) | (-seconds > _last_usual(-ordered[::-1]))


def _last_usual(ordered: np.ndarray) -> float:
    size = len(ordered)
    span = 2 * (ordered[size - 1 - (size + 1) // 4] - ordered[(size + 1) // 4])
    beyond = np.arange(max(1, size // 5), 0, -1)  # The number of times after each gap.
    last = size - 1 - beyond
    least = np.select(
        [beyond <= min(10, 1 + size // 100), beyond <= size // 100],
        [max(14 * _DAY, span / 50), max(_YEAR / 2, span)],
        max(10 * _YEAR, span),
    )
    sparseness = 2 * (ordered[last] - ordered[np.maximum(last - _INNER, (size + 1) // 4)])
    wide = ordered[last + 1] - ordered[last] > np.maximum(
        least, np.maximum(sparseness, 50 * _YEAR / size)
    )
    return float(ordered[last[wide.argmax()] if wide.any() else -1])


def mend_positions(coordinates: np.ndarray, place: np.ndarray) -> int:
    """Move the rows that lie far from most of their place's rows to its middle, in place; and count them.

    Of a place's only two rows, the true one is that nearer to some other place.
    """
    rows = np.flatnonzero(~np.isnan(coordinates[:, 0]))
    spots, place = coordinates[rows], place[rows]
    middle = pl.DataFrame(spots, ["lat", "lon"], orient="row").select(
        pl.all().quantile(0.5, "lower").over(pl.lit(pl.Series(place)))
    )
    usual = middle.to_numpy(writable=True)
    far = distance_km(spots, usual) > FAR_KM
    if not far.any():
        return 0
    sizes, far_ones = np.bincount(place)[place], np.bincount(place, far)[place]
    split = (sizes == 2) & (far_ones > 0)
    far &= 2 * far_ones < sizes
    if split.any():
        pairs = np.flatnonzero(split)[np.argsort(place[split], kind="stable")].reshape(-1, 2)
        others = usual[~split][np.unique(place[~split], return_index=True)[1]]
        if len(others):
            first_is_true = np.less(*_km_to_nearest(spots[pairs], others).T)
            true, false = np.where(first_is_true[:, None], pairs, pairs[:, ::-1]).T
            usual[false], far[false] = spots[true], True
    coordinates[rows[far]] = usual[far]
    return int(np.count_nonzero(far))


def _km_to_nearest(spots: np.ndarray, others: np.ndarray) -> np.ndarray:
    from scipy.spatial import cKDTree

    return cKDTree(points_km(others)).query(points_km(spots))[0]
