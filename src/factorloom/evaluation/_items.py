"""An item model on held-out events, beside a list of popular items."""

import dataclasses
from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any

import numpy as np

from factorloom._items.data.columns import listed_ids
from factorloom._items.data.event_tables import read_later_events
from factorloom._items.data.side_tables import check_spelling
from factorloom._items.fm.machine import Machine
from factorloom._items.holdout import Answers
from factorloom._items.model import ItemModel
from factorloom._items.params import ItemRoles
from factorloom._items.recommender import FittedItems
from factorloom._metrics.ranking import CUTOFFS, MAIN
from factorloom._runtime.run import Run
from factorloom._tables import ReadOptions
from factorloom.errors import InputError
from factorloom.evaluation._ranking import Bootstrap, list_scores

_EDGES = np.array([0, 1, 5, 20, 100, 500])


def item_figures(
    fitted: FittedItems,
    source: Any,
    allow: Any,
    columns: Mapping[str, str],
    options: ReadOptions,
    run: Run,
) -> dict[str, Any]:
    model, data = fitted.model, fitted.model.data
    ids = None if allow is None else listed_ids(allow, "item", options.for_side_files(), data.roles)
    answers, counts = _read_answers(
        model, source, fitted.catalog.allowed(ids, None), columns, options
    )
    blank = Machine.blank(data)
    popular = ItemModel.of(data, blank, None, model.settings | {"cold_offset": 0.0})
    n_listable = len(data.items) if answers.allowed is None else max(int(answers.allowed.sum()), 1)
    lists, baseline = (answers.lists(each, max(CUTOFFS), run.threads) for each in (model, popular))
    scores, others = (
        list_scores(each, answers.hits(each), answers.n_true, n_listable)
        for each in (lists, baseline)
    )
    bootstrap = Bootstrap([_OneSlot(answers, model)], run.random_state)  # type: ignore[list-item]
    figures, rival = bootstrap.summary([scores]), bootstrap.summary([others])
    del figures["by_slot"], rival["by_slot"]
    history = np.diff(data.log.likes.starts)[answers.asked.user]
    popularity = np.r_[data.log.popularity, 0][np.minimum(answers.true_item, len(data.items))]
    found = [
        (each[answers.true_query, :10] == answers.true_item[:, None]).any(axis=1)
        for each in (lists, baseline)
    ]
    groups = {
        "by_history": _by_size(history, scores[MAIN], others[MAIN]),
        "by_popularity": _by_size(popularity, *found),
    }
    return counts | {"queries": len(answers)} | figures | {"popular": rival} | groups


class _OneSlot:
    """The answers as `Bootstrap` takes a hold-out."""

    def __init__(self, answers: Answers, model: ItemModel) -> None:
        self.slot, self.queries = np.zeros(len(answers), int), answers.asked
        self.train = SimpleNamespace(user_ids=model.data.users.ids)

    def __len__(self) -> int:
        return len(self.slot)


def _read_answers(
    model: ItemModel,
    source: Any,
    allowed: np.ndarray | None,
    columns: Mapping[str, str],
    options: ReadOptions,
) -> tuple[Answers, dict[str, int]]:
    """Items that the model has not seen get codes past its own, and so are misses."""
    data = model.data
    rows = read_later_events(
        data, source, options, ItemRoles(columns=columns).columns, data.context.columns
    )
    check_spelling(data.users, "user", rows.users[1], rows.batch.table.name)
    check_spelling(data.items, "item", rows.items[1], rows.batch.table.name)
    log = rows.log(data.users, data.items.including(rows.items[1])).netted()
    log = dataclasses.replace(
        log, context=data.context.rows(rows.batch) if data.context.size and len(log) else None
    )
    known, listed = log.user >= 0, log.item < len(data.items)
    seen = np.zeros(len(log), bool)
    if (both := known & listed).any():
        seen[both] = model.counts[log.user[both], log.item[both]] > 0
    barred = (
        np.zeros(len(log), bool)
        if allowed is None
        else ~np.r_[allowed, False][np.minimum(log.item, len(allowed))]
    )
    skipped = {
        "unknown_users": ~known,
        "seen_items": seen,
        "not_liked": log.weight == 0,
        "not_allowed": barred,
    }
    usable, counts = np.ones(len(log), bool), {"rows": len(log)}
    for reason, mask in skipped.items():
        counts[f"skipped_{reason}"] = int(np.count_nonzero(usable & mask))
        usable &= ~mask
    if not usable.any():
        why = ", ".join(
            f"{name.replace('_', ' ')} {count:,}" for name, count in counts.items() if count
        )
        raise InputError(
            f"{rows.batch.table.name} has no event of a known user with an item new to them ({why or 'empty'})"
        )
    counts["missed_unknown_items"] = int(np.count_nonzero(usable & ~listed))
    return Answers.of(log.take(np.flatnonzero(usable)), allowed), counts


def _by_size(sizes: np.ndarray, ours: np.ndarray, popular: np.ndarray) -> list[dict[str, Any]]:
    group = np.searchsorted(_EDGES, sizes, "right") - 1
    spans = zip(_EDGES, _EDGES[1:] - 1, strict=False)
    labels = [
        *(f"{low}" if low == high else f"{low} to {high}" for low, high in spans),
        f"{_EDGES[-1]} or more",
    ]
    return [
        {
            "likes": labels[at],
            "count": int(own.sum()),
            MAIN: float(ours[own].mean()),
            "popular": float(popular[own].mean()),
        }
        for at in np.unique(group)
        if (own := group == at).any()
    ]
