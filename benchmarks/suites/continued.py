"""Continued training on Avazu: fit on three days, and then learn each day and score the next."""

import copy
import time
import warnings
from collections import defaultdict
from itertools import pairwise, product
from pathlib import Path
from statistics import mean, median
from typing import Any

import numpy as np
import polars as pl
from sklearn.metrics import log_loss

import factorloom as fl
from benchmarks.environments import VOWPAL_WABBIT
from benchmarks.markdown import times
from benchmarks.processes import say, scratch
from benchmarks.real_clicks import PARTS, click_set
from benchmarks.results import Options, Report, Table

_LABEL = "click"
_FIRST_DAYS = 3
_BATCH_SIZES = (100, 10_000)
_RATES = (0.02, 0.05, 0.1, 0.5)
_PEER_MODELS = ("", "--adaptive", "-q ::", "--adaptive -q ::")
_PEER_GRID = [f"{model} -l {rate}" for model, rate in product(_PEER_MODELS, _RATES)]
_PEER_GRID += [
    f"--ftrl --ftrl_alpha {rate} --ftrl_beta 1 --l1 {l1} --l2 1"
    for rate, l1 in product(_RATES, (0, 1))
]
_UPDATES = {
    "Stale": lambda model, day: None,
    "`--resume`": lambda model, day: model.fit(day, resume=True),
    "`partial_fit`, a day at a time": lambda model, day: model.partial_fit(day),
    "`partial_fit`, 100 rows at a time": lambda model, day: _learn(model, day.iter_slices(100)),
}


def run(options: Options) -> Report:
    avazu = click_set("avazu_30k")
    if not avazu.path("train").exists():
        return Report(notes=["The real data is missing."])
    rows = pl.concat(pl.read_csv(avazu.path(part), infer_schema_length=None) for part in PARTS)
    days = [day for _, day in rows.group_by(pl.col("hour") // 100, maintain_order=True)]
    first = pl.concat(days[:_FIRST_DAYS])
    later = days[_FIRST_DAYS:]
    if options.quick:
        later = later[:3]
    with scratch() as folder, warnings.catch_warnings(action="ignore"):
        for number, table in enumerate([first, *later]):
            _write_for_peer(table, folder / f"{number}.vw")
        losses = _our_losses(first, later, options)
        losses["Vowpal Wabbit"], flags = _best_of_peer(folder)
        speeds = _speeds(first, pl.concat(later), folder, flags, options.rounds or 5)

    gap = losses["Stale"] - losses.get("Refit", np.nan)
    loss_rows = [
        {
            "Model": name,
            "Log loss": f"{loss:.4f}",
            "Gap closed": f"{(losses['Stale'] - loss) / gap:.0%}",
        }
        for name, loss in losses.items()
    ]
    note = (
        f"Vowpal Wabbit has the best of {len(_PEER_GRID)} settings on the scored days themselves: "
        f"`{flags.strip()}`."
    )
    tables = [Table("The next day", loss_rows), Table("Learning", speeds)]
    return Report(tables=tables, notes=[note])


def _fit(rows: pl.DataFrame, seed: int) -> Any:
    return fl.AutoClassifier(label=_LABEL, random_state=seed).fit(rows)


def _learn(model: Any, batches: Any) -> None:
    for batch in batches:
        model.partial_fit(batch)


def _our_losses(
    first: pl.DataFrame, later: list[pl.DataFrame], options: Options
) -> dict[str, float]:
    """Return the mean loss on the next day, for each way of updating."""
    losses = defaultdict(list)
    for seed in range(1 if options.quick else 3):
        say(f"Seed {seed}")
        start = _fit(first, seed)
        models = {name: copy.deepcopy(start) for name in _UPDATES}
        all_so_far = first
        for day, next_day in pairwise(later):
            for name, update in _UPDATES.items():
                update(models[name], day)
            all_so_far = all_so_far.vstack(day)
            if options.wants("refit"):
                models["Refit"] = _fit(all_so_far, seed)
            for name, model in models.items():
                losses[name].append(log_loss(next_day[_LABEL], model.predict_proba(next_day)))
    return {name: mean(daily) for name, daily in losses.items()}


def _best_of_peer(folder: Path) -> tuple[float, str]:
    """Return Vowpal Wabbit's lowest mean loss, and the flags that gave it."""
    say("Vowpal Wabbit")
    losses = VOWPAL_WABBIT.call("next_day_losses", threads=1, folder=folder, grid=_PEER_GRID).result
    # Our models are not scored on the first of the later days, so neither is the peer.
    return min((mean(daily[1:]), flags) for daily, flags in zip(losses, _PEER_GRID, strict=True))


def _speeds(
    first: pl.DataFrame, rows: pl.DataFrame, folder: Path, flags: str, rounds: int
) -> list[dict[str, Any]]:
    """Time learning. Ours starts from raw frames, and ends with a model that can predict."""
    start = _fit(first, seed=0).set_params(threads=1)
    our_seconds = defaultdict(list)
    peer_seconds = []
    for _ in range(rounds):
        for size in _BATCH_SIZES:
            model = copy.deepcopy(start)
            batches = list(rows.iter_slices(size))
            began = time.perf_counter()
            _learn(model, batches)
            model.describe()  # This finishes any work that the updates have put off.
            our_seconds[size].append(time.perf_counter() - began)
        peer = VOWPAL_WABBIT.call("seconds_to_learn", threads=1, folder=folder, flags=flags)
        peer_seconds.append(peer.result)
    return [
        {
            "Batch": f"{size:,}",
            "Rows a second": f"{rows.height / median(seconds):,.0f}",
            "Vowpal Wabbit": f"{rows.height / median(peer_seconds):,.0f}",
            "Ratio": times(median(peer_seconds) / median(seconds)),
        }
        for size, seconds in our_seconds.items()
    ]


def _write_for_peer(table: pl.DataFrame, path: Path) -> None:
    label = 2 * pl.col(_LABEL) - 1
    tokens = [pl.format(f"{name}={{}}", name) for name in table.columns if name != _LABEL]
    line = pl.concat_str(label, pl.lit("|f"), *tokens, separator=" ")
    lines = table.with_columns(pl.col("hour") % 100).select(line).to_series()
    path.write_text("\n".join(lines))
