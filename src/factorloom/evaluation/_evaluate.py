"""One fitted model on held-out rows. Each job's code is imported when a model of its own is given."""

import copy
import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from factorloom._loading import open_model
from factorloom._runtime.forks import fork_safe
from factorloom._runtime.messages import notice, showing
from factorloom._runtime.run import Run
from factorloom._tables import ReadOptions
from factorloom.errors import InputError
from factorloom.evaluation._defaults import SAMPLE
from factorloom.evaluation._results import (
    ClickEvaluation,
    ItemEvaluation,
    NextEvaluation,
    RankingEvaluation,
)

if TYPE_CHECKING:
    from factorloom._fm.data.sources import Source
    from factorloom._poi.recommender import Recommender


@fork_safe
def evaluate(
    model: Any,
    data: Any,
    y: Any = None,
    *,
    label: str | None = None,
    by: str | None = None,
    columns: Mapping[str, str] | None = None,
    allow: Any = None,
    next: bool = False,
    sample: int | None = None,
    untimed: bool = False,
    random_state: int = 0,
    threads: int | None = None,
    verbose: bool = False,
    **reading: Any,
) -> Any:
    """Measure a click model, which gives a `ClickEvaluation`, or a recommender, which gives a `RankingEvaluation`.

    Args:
        model: A fitted estimator or recommender, or the path of a saved one.
        data: A table or file. For places it has `user`, `place`, and `hour` or `time`, or is `Checkins`. For items
            it has `user`, `item` and any context columns.
        y: For a click model, the labels, if `data` does not hold them.
        label: For a click model, the label's column, if it has another name than in training.
        by: For a click model, a column whose segments each get their own figures.
        columns: For a recommender, the column of a role whose name is not recognised.
        allow: For an item recommender, rank only these items, such as the new ones.
        next: Replay later check-ins through a copy of the recommender, and score its lists of where each user goes
            next. This gives a `NextEvaluation`.
        sample: With `next`, the most check-ins to score: 3,000 by default, or 0 for all. All are replayed.
        untimed: With `next`, do not tell the model when each check-in happens.
        random_state: The seed of a recommender's sample and bootstrap intervals.
        threads: By default, every core.
        verbose: Show notices and progress on standard error.
        **reading: For a file: `encoding`, `format`, `decimal`, `date_order`, `sheet` and `header`.
    """
    run, options = Run(random_state, threads, verbose), ReadOptions(**reading)
    if not next and (sample is not None or untimed):
        raise InputError("`sample` and `untimed` go with `next`")
    with showing(verbose):
        model = open_model(model) if isinstance(model, str | os.PathLike) else model
        if not hasattr(model, "describe"):
            raise InputError(
                f"evaluate takes a fitted Factorloom model or its path, not a {type(model).__name__}"
            )
        if (about := model.describe())["kind"] != "items" and allow is not None:
            raise InputError("`allow` is for an item recommender")
        if next and about["kind"] != "poi":
            raise InputError("`next` is for a recommender of places")
        if about["kind"] == "click":
            if columns:
                raise InputError("`columns` is for a recommender; a click model takes `label`")
            return _evaluate_clicks(model, data, y, label, by, options, threads)
        if y is not None or label or by:
            raise InputError("y, `label` and `by` are for a click model, not a recommender")
        if about["kind"] == "items":
            from factorloom._items.recommender import fitted_items
            from factorloom.evaluation._items import item_figures

            figures = item_figures(fitted_items(model), data, allow, columns or {}, options, run)
            return ItemEvaluation({"model": about["model"]} | figures, about)
        if next:
            figures = _next_figures(
                model, data, columns, options, run, SAMPLE if sample is None else sample, untimed
            )
            return NextEvaluation({"model": about["model"]} | figures)
        return RankingEvaluation(
            {"model": about["model"]} | _ranking_figures(model, data, columns, options, run)
        )


def _evaluate_clicks(
    model: Any,
    data: Any,
    y: Any,
    label: str | None,
    by: str | None,
    options: ReadOptions,
    threads: int | None,
) -> ClickEvaluation:
    from factorloom._click.evaluation import score_rows
    from factorloom._click.headerless import open_rows
    from factorloom._fm.data.sources import Source

    fitted = getattr(model, "_model", model)
    if isinstance(data, str | os.PathLike):
        source = open_rows(fitted, data, options, threads)
    else:
        from factorloom._click.estimators import estimator_for
        from factorloom._click.estimators.inputs import open_features

        source = Source(
            open_features(estimator_for(fitted) if model is fitted else model, data, fitting=False)
        )
    if y is not None:
        source, label = _with_labels(source, y)
    return ClickEvaluation(score_rows(fitted, source, label, by, threads))


def _with_labels(source: "Source", y: Any) -> tuple["Source", str]:
    from factorloom._click.estimators.inputs import as_cells, as_column, unused_name
    from factorloom._fm.data.sources import Source

    if source.is_sparse and source.find("label"):
        raise InputError(f"{source.name} holds its own labels, so it takes no y")
    label = "label" if source.is_sparse else unused_name("y", source.table, [])
    return Source(source.table, {label: as_cells(as_column(y, "y"))}), label


def _ranking_figures(
    recommender: "Recommender",
    data: Any,
    columns: Mapping[str, str] | None,
    options: ReadOptions,
    run: Run,
) -> dict[str, Any]:
    from factorloom._metrics.ranking import CUTOFFS
    from factorloom._poi.answers import LiveAnswers
    from factorloom._poi.recommender import fitted_of
    from factorloom._recommend.query.ranking import Eligible
    from factorloom.evaluation._places.holdouts import read_hold_out
    from factorloom.evaluation._ranking import Bootstrap, score_lists

    with (fitted := fitted_of(recommender)).lock.reading():
        held_out, rows = read_hold_out(fitted.catalog, data, columns, options)
        _say_what_is_left_out(rows)
        answers = LiveAnswers(fitted.model, fitted.catalog, returns=False)
        lists = answers.top(held_out.queries, max(CUTOFFS), Eligible(), run.threads).items
    figures = Bootstrap([held_out], run.random_state).summary([score_lists(held_out, lists)])
    return rows | {"queries": len(held_out)} | figures


def _next_figures(
    recommender: "Recommender",
    data: Any,
    columns: Mapping[str, str] | None,
    options: ReadOptions,
    run: Run,
    sample: int,
    untimed: bool,
) -> dict[str, Any]:
    from factorloom._poi.recommender import fitted_of
    from factorloom.evaluation._places.replay import OwnPlayer, ReplayTest

    twin = copy.deepcopy(recommender).set_params(threads=run.threads)
    catalog, timed = fitted_of(twin).catalog, not untimed
    replay = ReplayTest.read(
        catalog, data, columns, options, sample=sample, timed=timed, seed=run.random_state
    )
    _say_what_is_left_out(replay.sorts)
    return replay.sorts | {"timed": timed} | replay.figures(replay.ranks(OwnPlayer(twin)))


def _say_what_is_left_out(rows: dict[str, int]) -> None:
    from factorloom.evaluation._places.summaries import left_out

    if said := left_out(rows):
        notice(said)
