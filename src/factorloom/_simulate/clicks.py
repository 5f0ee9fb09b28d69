"""Simulated click logs, labelled by a planted model in which pairs of fields interact.

The planted model depends on the log's shape alone. `seed` draws the rows, so logs with different seeds serve as
training set, test set and further days of one world.
"""

from collections.abc import Sequence
from itertools import combinations

import numpy as np
import polars as pl
import pyarrow as pa
from numpy.typing import NDArray

Codes = NDArray[np.int64]

_WORLD_SEED = 20_140_624
_TRAITS = 3  # The length of the hidden vector by which a value takes part in crosses.
_KINDS = (
    4096  # Values of a field share this many hidden vectors, which bounds the planted model's size.
)
_ZIPF_EXPONENT = 1.1
_HEX_PAIRS = np.array([f"{byte:02x}" for byte in range(256)], dtype="S2")

_AD_CATEGORIES = {
    "country": [
        "USA",
        "China",
        "India",
        "Brazil",
        "Germany",
        "Japan",
        "UK",
        "France",
        "Mexico",
        "Canada",
    ],
    "ad_type": ["Link", "Picture", "Video", "Carousel"],
    "ad_location": ["North", "East", "South", "West"],
    "device": ["phone", "desktop", "tablet", "tv"],
    "product": [
        "games",
        "fashion",
        "travel",
        "food",
        "cars",
        "finance",
        "books",
        "music",
        "sport",
        "garden",
    ],
    "site": [
        f"{topic}{number}.example"
        for number in range(1, 13)
        for topic in ("news", "shop", "blog", "video")
    ],
}


def simulate_clicks(
    rows: int, *, seed: int = 0, counts: int = 13, categories: int = 26, vocabulary: int = 1_000_000
) -> pl.DataFrame:
    """A log shaped like Criteo's: `clicked`, counts `I1`... with gaps, and hexadecimal categories `C1`...

    Categories follow Zipf's law. The last can take `vocabulary` values, and those before it ever fewer.
    """
    random = np.random.default_rng(seed)
    columns: list[pl.Series] = []
    codes: list[Codes] = []
    for field in range(counts):
        values = np.floor(random.lognormal(1 + field % 4, 1.3, rows)).astype(np.int64)
        gaps = random.random(rows) < 0.1 * (field % 5)
        columns.append(pl.Series(f"I{field + 1}", pa.array(values, mask=gaps)))
        codes.append(np.where(gaps, 0, 1 + np.log2(1 + values).astype(np.int64)))
    for field, size in enumerate(np.geomspace(vocabulary, min(4, vocabulary), categories)[::-1]):
        codes.append(_zipf(random, rows, round(size)))
        columns.append(pl.Series(f"C{field + 1}", _hexadecimal(codes[-1], field)))
    return pl.DataFrame([_clicks(random, rows, codes), *columns])


def simulate_ads(rows: int, *, seed: int = 0) -> pl.DataFrame:
    """A small log to be read by people: `clicked`, six named categories, `hour` and a `price` with gaps."""
    random = np.random.default_rng(seed)
    codes = [_zipf(random, rows, len(names)) for names in _AD_CATEGORIES.values()]
    columns = [
        pl.Series(*named).gather(code)
        for named, code in zip(_AD_CATEGORIES.items(), codes, strict=True)
    ]
    hour = random.integers(0, 24, rows)
    price = random.lognormal(3, 0.9, rows).round(2)
    gaps = random.random(rows) < 0.05
    columns += [pl.Series("hour", hour), pl.Series("price", pa.array(price, mask=gaps))]
    codes += [hour // 6, np.where(gaps, 0, 1 + np.digitize(price, [10, 20, 40]))]
    return pl.DataFrame([_clicks(random, rows, codes), *columns])


def _zipf(random: np.random.Generator, rows: int, size: int) -> Codes:
    """Ranks below `size`, by inverting the distribution function of a bounded power law."""
    power = 1 - _ZIPF_EXPONENT
    ranks = (1 + random.random(rows) * ((size + 1) ** power - 1)) ** (1 / power)
    return np.minimum(ranks.astype(np.int64), size) - 1


def _hexadecimal(codes: Codes, field: int) -> pa.Array:
    """Eight hexadecimal digits for each code. An odd multiplier keeps different codes apart."""
    scrambled = ((codes + 1) * 0x9E3779B1 + field * 0x85EBCA6B).astype(">u4")
    return pa.array(_HEX_PAIRS[scrambled.view(np.uint8)].view("S8"), pa.string())


def _clicks(random: np.random.Generator, rows: int, codes: Sequence[Codes]) -> pl.Series:
    """Draw labels from a weight for each value, plus a bilinear form of its own for each planted pair of fields."""
    world = np.random.default_rng(_WORLD_SEED)
    pairs = list(combinations(range(len(codes)), 2))
    crosses = [pairs[index] for index in world.permutation(len(pairs))[: len(codes)]]
    traits = world.standard_normal((len(codes), _KINDS, _TRAITS), dtype=np.float32)
    margin = np.full(rows, -1.8)
    for code in codes:
        margin += world.normal(0, 0.8 / np.sqrt(len(codes)), _KINDS)[code % _KINDS]
    for left, right in crosses:
        form = world.normal(0, 2 / _TRAITS / np.sqrt(len(crosses)), (_TRAITS, _TRAITS)).astype(
            np.float32
        )
        sides = (
            (traits[left] @ form).take(codes[left] % _KINDS, 0),
            traits[right].take(codes[right] % _KINDS, 0),
        )
        margin += np.einsum("ij,ij->i", *sides)
    return pl.Series("clicked", random.logistic(size=rows) < margin, dtype=pl.Int8)
