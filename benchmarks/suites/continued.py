"""Continued training on Avazu's days: fit on the first three, then learn each later day and score the next."""

import copy
import time
import warnings
from collections.abc import Callable
from itertools import accumulate, product
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import polars as pl
from sklearn.metrics import log_loss

import factorloom as fl
from benchmarks.environments import VOWPAL_WABBIT
from benchmarks.markdown import times
from benchmarks.processes import say, scratch
from benchmarks.real_clicks import CLICK_SETS, PARTS
from benchmarks.results import Options, Report, Table

_LABEL, _FIRST_DAYS, _BATCHES = "click", 3, (100, 10_000)
_RATES = (0.02, 0.05, 0.1, 0.5)
_GRID = [
    *(
        f"{model} -l {rate}"
        for model, rate in product(("", "--adaptive", "-q ::", "--adaptive -q ::"), _RATES)
    ),
    *(
        f"--ftrl --ftrl_alpha {rate} --ftrl_beta 1 --l1 {l1} --l2 1"
        for rate, l1 in product(_RATES, (0, 1))
    ),
]


def run(options: Options) -> Report:
    avazu = next(each for each in CLICK_SETS if each.name == "avazu_30k")
    if not avazu.path("train").exists():
        return Report(notes=["The real data is missing."])
    rows = pl.concat(pl.read_csv(avazu.path(part), infer_schema_length=None) for part in PARTS)
    days = [day for _, day in rows.group_by(pl.col("hour") // 100, maintain_order=True)]
    first, later = pl.concat(days[:_FIRST_DAYS]), days[_FIRST_DAYS:][: 3 if options.quick else None]
    with scratch() as folder, warnings.catch_warnings(action="ignore"):
        for number, table in enumerate([first, *later]):
            _write_lines(table, folder / f"{number}.vw")
        losses = _losses(first, later, range(1 if options.quick else 3), options)
        say("Vowpal Wabbit")
        theirs = VOWPAL_WABBIT.call(
            "next_day_losses", threads=1, folder=str(folder), grid=_GRID
        ).json()["result"]
        losses["Vowpal Wabbit"], flags = min(
            (np.mean(each[1:]), flags) for each, flags in zip(theirs, _GRID, strict=True)
        )
        speeds = _speeds(first, pl.concat(later), folder, flags, options.rounds or 5)
    gap = losses["Stale"] - losses.get("Refit", np.nan)
    lines = [
        {
            "Model": name,
            "Log loss": f"{loss:.4f}",
            "Gap closed": f"{(losses['Stale'] - loss) / gap:.0%}",
        }
        for name, loss in losses.items()
    ]
    note = f"Vowpal Wabbit has the best of {len(_GRID)} settings on the scored days themselves: `{flags.strip()}`."
    return Report(tables=[Table("The next day", lines), Table("Learning", speeds)], notes=[note])


def _fitted(rows: pl.DataFrame, seed: int) -> Any:
    return fl.AutoClassifier(label=_LABEL, random_state=seed).fit(rows)


def _in_batches(size: int) -> Callable[[Any, pl.DataFrame], Any]:
    return lambda model, day: [model.partial_fit(batch) for batch in day.iter_slices(size)]


def _losses(
    first: pl.DataFrame, later: list[pl.DataFrame], seeds: range, options: Options
) -> dict[str, Any]:
    updates = {
        "Stale": lambda model, day: None,
        "`--resume`": lambda model, day: model.fit(day, resume=True),
        "`partial_fit`, a day at a time": lambda model, day: model.partial_fit(day),
        "`partial_fit`, 100 rows at a time": _in_batches(100),
    }
    losses: dict[str, list[float]] = {}
    for seed in seeds:
        say(f"Seed {seed}")
        start = _fitted(first, seed)
        models = {name: copy.deepcopy(start) for name in updates}
        so_far = list(accumulate(later, pl.DataFrame.vstack, initial=first))[1:]
        for day, following, everything in zip(later, later[1:], so_far, strict=False):
            for name, update in updates.items():
                update(models[name], day)
            if options.wants("refit"):
                models["Refit"] = _fitted(everything, seed)
            for name, model in models.items():
                losses.setdefault(name, []).append(
                    log_loss(following[_LABEL], model.predict_proba(following))
                )
    return {name: np.mean(each) for name, each in losses.items()}


def _speeds(
    first: pl.DataFrame, rows: pl.DataFrame, folder: Path, flags: str, rounds: int
) -> list[dict[str, Any]]:
    """Ours starts from raw frames, and ends with a model that is ready to predict."""
    start, seconds = (
        _fitted(first, 0).set_params(threads=1),
        {name: list[float]() for name in (*_BATCHES, "peer")},
    )
    for _ in range(rounds):
        for size in _BATCHES:
            model, batches, began = (
                copy.deepcopy(start),
                list(rows.iter_slices(size)),
                time.perf_counter(),
            )
            for batch in batches:
                model.partial_fit(batch)
            model.describe()
            seconds[size].append(time.perf_counter() - began)
        seconds["peer"].append(
            VOWPAL_WABBIT.call(
                "seconds_to_learn", threads=1, folder=str(folder), flags=flags
            ).json()["result"]
        )
    rates = {name: rows.height / median(each) for name, each in seconds.items()}
    return [
        {
            "Batch": f"{size:,}",
            "Rows a second": f"{rates[size]:,.0f}",
            "Vowpal Wabbit": f"{rates['peer']:,.0f}",
            "Ratio": times(rates[size] / rates["peer"]),
        }
        for size in _BATCHES
    ]


def _write_lines(table: pl.DataFrame, path: Path) -> None:
    cells = table.with_columns(pl.col("hour") % 100)
    tokens = [pl.format(f"{name}={{}}", name) for name in table.columns if name != _LABEL]
    lines = cells.select(
        pl.concat_str(2 * pl.col(_LABEL) - 1, pl.lit("|f"), *tokens, separator=" ")
    ).to_series()
    path.write_text("\n".join(lines))
