"""The peers' settings for the accuracy suite, and their losses, each computed once and kept."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks.environments import LIBFFM, LIGHTGBM, LINEAR, MODERN_FM, MYFM, XLEARN, Peer
from benchmarks.folders import CACHE
from benchmarks.processes import say, scratch
from benchmarks.real_clicks import PARTS, ClickSet

Settings = dict[str, Any]

_CACHE_VERSION = 1  # Raise this when a driver or the peers' features change.
_LONG = {"epochs": 50}
_RAW = {"normalise": False, **_LONG}
_TREES = {"num_iterations": 3000}
_RANDOM_TREES = {"extra_trees": True, **_TREES}

# Each grid starts with the tool's defaults. All stop early on `valid` where they can.
GRIDS: dict[Peer, list[Settings]] = {
    LINEAR: [{}, *({"l2": l2} for l2 in (0.3, 3, 10, 20, 50, 100, 1000))],
    LIBFFM: [
        {},
        {"rate": 0.05, **_LONG},
        {"factors": 16, **_LONG},
        {"factors": 16, "rate": 0.5, **_LONG},
        {"factors": 16, "l2": 2e-4, **_LONG},
        {"factors": 16, "rate": 0.1, "l2": 1e-3, **_LONG},
        {"factors": 32, "rate": 0.1, "l2": 2e-3, **_RAW},
        {"factors": 32, "rate": 0.2, "l2": 1e-2, **_RAW},
    ],
    XLEARN: [
        {},
        {"rate": 0.05, **_LONG},
        {"factors": 16, "l2": 2e-3, **_LONG},
        {"factors": 8, "rate": 0.05, "l2": 2e-2, "init": 0.05, **_RAW},
        {"factors": 32, "rate": 0.2, "l2": 2e-3, "init": 0.3, **_RAW},
        {"kind": "fm", "factors": 16, **_LONG},
        {"kind": "fm", "factors": 32, "rate": 0.2, "l2": 1e-2, "init": 0.3, **_RAW},
        {"kind": "fm", "factors": 16, "rate": 0.05, "l2": 5e-2, "init": 0.05, **_RAW},
    ],
    # Sampling is slow and has few settings. myFM has no default rank, so libFM's 8 comes first.
    MYFM: [{"rank": 8}, {"rank": 2}, {"rank": 16, "n_iter": 150, "by_field": True}],
    MODERN_FM: [
        {},
        {"learning_rate": 0.01, "n_factors": 8, "patience": 3},
        {"learning_rate": 0.02, "l2_factors": 0.01, "l2_linear": 0.01, "patience": 3},
        {"l2_factors": 0.1, "l2_linear": 0.01, "patience": 3},
        {"learning_rate": 0.1, "n_factors": 32, "l2_factors": 0.005, "patience": 3},
        {"kind": "FFM", "n_factors": 4, "learning_rate": 0.01, "patience": 2},
        {"kind": "FFM", "n_factors": 4, "l2_factors": 0.02, "patience": 2},
        {"kind": "FFM", "n_factors": 16, "l2_factors": 0.002, "patience": 2},
    ],
    LIGHTGBM: [
        {},
        {"learning_rate": 0.05, "num_leaves": 15, "feature_fraction": 0.5, **_TREES},
        {"learning_rate": 0.05, "num_leaves": 7, "cat_smooth": 50, "cat_l2": 50, **_TREES},
        {
            "num_leaves": 255,
            "min_data_per_group": 10,
            "min_data_in_leaf": 10,
            "cat_smooth": 5,
            **_RANDOM_TREES,
        },
        {
            "num_leaves": 15,
            "min_data_per_group": 30,
            "feature_fraction": 0.5,
            **_RANDOM_TREES,
            "learning_rate": 0.05,
        },
        {
            "form": "one-hot",
            "learning_rate": 0.05,
            "num_leaves": 7,
            "feature_fraction": 0.3,
            **_TREES,
        },
        {
            "form": "one-hot",
            "learning_rate": 0.03,
            "num_leaves": 31,
            "feature_fraction": 0.3,
            **_TREES,
        },
        {"form": "one-hot", "num_leaves": 63, "min_data_in_leaf": 5, "num_iterations": 1000},
    ],
}


@dataclass(frozen=True)
class Losses:
    settings: Settings
    valid: float
    test: float


def search(peer: Peer, clicks: ClickSet, grid: list[Settings]) -> list[Losses]:
    """Return the peer's losses for each of the settings, running only those not yet cached."""
    checksums = [hashlib.sha256(clicks.path(part).read_bytes()).hexdigest() for part in PARTS]

    def cache_path(settings: Settings) -> Path:
        key = (_CACHE_VERSION, peer.requirements, clicks, checksums, sorted(settings.items()))
        return CACHE / f"{hashlib.sha256(repr(key).encode()).hexdigest()[:24]}.json"

    missing = [settings for settings in grid if not cache_path(settings).exists()]
    if missing:
        say(f"{clicks.name}: {peer.name}, {len(missing)} settings")
        with scratch() as folder:
            trials = peer.call("trials", threads=1, task=clicks.encode(folder), grid=missing).result
        CACHE.mkdir(parents=True, exist_ok=True)
        for settings, predictions in zip(missing, trials, strict=True):
            cache_path(settings).write_text(json.dumps(clicks.losses(predictions)))
    return [Losses(settings, *json.loads(cache_path(settings).read_text())) for settings in grid]


def tuned(outcomes: list[Losses]) -> Losses:
    return min(outcomes, key=lambda outcome: outcome.valid)
