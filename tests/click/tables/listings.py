"""A simulated table with every kind of column, and a label of every kind."""

from datetime import datetime, timedelta

import numpy as np
import polars as pl

NOUNS = ["Loft", "room", "STUDIO", "Café", "Дача", "flat", "barn", "e-yurt", "Straße", "villa"]
ADJECTIVES = ["cosy", "Sunny", "tiny,", "grand!", "QUIET", "old", "new", "(dark)", "ÉLITE", "airy"]
CLASSES = np.array(["low", "none", "high"])
FEATURES = ["title", "listed", "lat", "lon", "size", "host", "guest", "photo"]

_WORLD = np.random.default_rng(0)
_DISTRICTS = _WORLD.normal(size=(12, 12))
_PAIRS = _WORLD.normal(size=(120, 120))
_PHOTO = _WORLD.normal(size=12) / 6


def listings(n_rows, seed=0):
    random = np.random.default_rng(seed + 1)
    nouns, adjectives = random.integers(10, size=(2, n_rows))
    hours = random.integers(500 * 24, size=n_rows)
    lat, lon = random.random((2, n_rows))
    size = random.lognormal(size=n_rows).round(3)
    host = random.integers(120, size=n_rows)
    guest = (7 * host + random.integers(6, size=n_rows) ** 2) % 120
    photo = random.normal(size=(n_rows, 12)).round(3)
    score = (
        0.6 * (nouns % 2)
        + 0.4 * np.log(size)
        + hours / 12_000
        + 0.6 * _DISTRICTS[(12 * lat).astype(int), (12 * lon).astype(int)]
        + 0.6 * _PAIRS[host, guest]
        + photo @ _PHOTO
    )
    noisy = score + 0.3 * random.normal(size=n_rows)
    nights = random.integers(1, 20, n_rows) / 4
    counts = random.poisson(nights * np.exp(score - 0.5))
    words = zip(adjectives, nouns, random.integers(10**6, size=n_rows), strict=True)
    start = datetime(2023, 1, 1)
    return pl.DataFrame(
        {
            "title": [f"{ADJECTIVES[one]} {NOUNS[two]} near/by no{own}" for one, two, own in words],
            "listed": [f"{start + timedelta(hours=int(hour))}" for hour in hours],
            "lat": lat.round(4),
            "lon": lon.round(4),
            "size": size,
            "host": [f"h{number}" for number in host],
            "guest": [f"g{number}" for number in guest],
            "photo": photo.tolist(),
            "nights": nights,
            "price": noisy,
            "booked": noisy > 0.8,
            "grade": CLASSES[np.digitize(noisy, [0.3, 1.3])],
            "calls": counts,
            "cost": random.gamma(2 * counts + 1e-9, 150).round(),
        }
    )
