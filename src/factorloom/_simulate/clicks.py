"""Simulated click logs, labelled by a planted model in which pairs of fields interact.

The planted model depends only on the log's shape, and `seed` draws the rows. Logs with different
seeds can therefore serve as training set, test set and later days of the same problem.
"""

from collections.abc import Sequence
from itertools import combinations, product

import numpy as np
import polars as pl
import pyarrow as pa
from numpy.typing import NDArray

Codes = NDArray[np.int64]

_MODEL_SEED = 20_140_624
_N_FACTORS = 3
_N_BUCKETS = 4096  # A field's values share this many weights, which bounds the model's size.
_BIAS = -1.8
_ZIPF_EXPONENT = 1.1
_HEX_PAIRS = np.array([f"{byte:02x}" for byte in range(256)], dtype="S2")

_COUNTRIES = "USA China India Brazil Germany Japan UK France Mexico Canada"
_PRODUCTS = "games fashion travel food cars finance books music sport garden"
_SITE_TOPICS = ("news", "shop", "blog", "video")
_AD_CATEGORIES = {
    "country": _COUNTRIES.split(),
    "ad_type": ["Link", "Picture", "Video", "Carousel"],
    "ad_location": ["North", "East", "South", "West"],
    "device": ["phone", "desktop", "tablet", "tv"],
    "product": _PRODUCTS.split(),
    "site": [f"{topic}{number}.example" for number, topic in product(range(1, 13), _SITE_TOPICS)],
}


def simulate_clicks(
    rows: int, *, seed: int = 0, counts: int = 13, categories: int = 26, vocabulary: int = 1_000_000
) -> pl.DataFrame:
    """Return a log shaped like Criteo's: `clicked`, counts `I1`... and categories `C1`...

    Some counts are missing. Categories are hexadecimal, and follow Zipf's law. The last can take
    `vocabulary` values, and each earlier one fewer.
    """
    random = np.random.default_rng(seed)
    columns: list[pl.Series] = []
    codes: list[Codes] = []
    for field in range(counts):
        values = np.floor(random.lognormal(1 + field % 4, 1.3, rows)).astype(np.int64)
        is_missing = random.random(rows) < 0.1 * (field % 5)
        columns.append(pl.Series(f"I{field + 1}", pa.array(values, mask=is_missing)))
        codes.append(np.where(is_missing, 0, 1 + np.log2(1 + values).astype(np.int64)))
    sizes = np.geomspace(vocabulary, min(4, vocabulary), categories)[::-1]
    for field, size in enumerate(sizes):
        ranks = _draw_zipf(random, rows, round(size))
        columns.append(pl.Series(f"C{field + 1}", _hexadecimal(ranks, field)))
        codes.append(ranks)
    return pl.DataFrame([_draw_labels(random, rows, codes), *columns])


def simulate_ads(rows: int, *, seed: int = 0) -> pl.DataFrame:
    """Return a log that people can read: `clicked`, six named categories, `hour` and `price`."""
    random = np.random.default_rng(seed)
    columns: list[pl.Series] = []
    codes: list[Codes] = []
    for column, values in _AD_CATEGORIES.items():
        ranks = _draw_zipf(random, rows, len(values))
        columns.append(pl.Series(column, values).gather(ranks))
        codes.append(ranks)

    hour = random.integers(0, 24, rows)
    columns.append(pl.Series("hour", hour))
    codes.append(hour // 6)

    price = random.lognormal(3, 0.9, rows).round(2)
    is_missing = random.random(rows) < 0.05
    columns.append(pl.Series("price", pa.array(price, mask=is_missing)))
    codes.append(np.where(is_missing, 0, 1 + np.digitize(price, [10, 20, 40])))
    return pl.DataFrame([_draw_labels(random, rows, codes), *columns])


def _draw_zipf(random: np.random.Generator, rows: int, size: int) -> Codes:
    """Draw ranks below `size`, by inverting the distribution function of a bounded power law."""
    power = 1 - _ZIPF_EXPONENT
    ranks = (1 + random.random(rows) * ((size + 1) ** power - 1)) ** (1 / power)
    return np.minimum(ranks.astype(np.int64), size) - 1


def _hexadecimal(codes: Codes, field: int) -> pa.Array:
    """Return eight hexadecimal digits for each code. An odd multiplier keeps the codes distinct."""
    scrambled = ((codes + 1) * 0x9E3779B1 + field * 0x85EBCA6B).astype(">u4")
    return pa.array(_HEX_PAIRS[scrambled.view(np.uint8)].view("S8"), pa.string())


def _draw_labels(random: np.random.Generator, rows: int, codes: Sequence[Codes]) -> pl.Series:
    """Draw labels from the planted model. `codes` holds an array for each field.

    The model has a weight for each value, and a bilinear form for each of a few pairs of fields.
    """
    model_random = np.random.default_rng(_MODEL_SEED)
    n_fields = len(codes)
    all_pairs = list(combinations(range(n_fields), 2))
    crosses = [all_pairs[index] for index in model_random.permutation(len(all_pairs))[:n_fields]]
    factors = model_random.standard_normal((n_fields, _N_BUCKETS, _N_FACTORS), dtype=np.float32)

    logits = np.full(rows, _BIAS)
    for field_codes in codes:
        weights = model_random.normal(0, 0.8 / np.sqrt(n_fields), _N_BUCKETS)
        logits += weights[field_codes % _N_BUCKETS]
    for left, right in crosses:
        deviation = 2 / _N_FACTORS / np.sqrt(len(crosses))
        form = model_random.normal(0, deviation, (_N_FACTORS, _N_FACTORS)).astype(np.float32)
        left_vectors = (factors[left] @ form).take(codes[left] % _N_BUCKETS, axis=0)
        right_vectors = factors[right].take(codes[right] % _N_BUCKETS, axis=0)
        logits += np.einsum("ij,ij->i", left_vectors, right_vectors)
    return pl.Series("clicked", random.logistic(size=rows) < logits, dtype=pl.Int8)
