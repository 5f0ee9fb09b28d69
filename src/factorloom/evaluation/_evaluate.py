"""`evaluate`: one fitted model on held-out rows.

It checks the arguments, and hands them to the model's job. Only that job's code is imported.
"""

from collections.abc import Mapping
from typing import Any

from factorloom._runtime.forks import fork_safe
from factorloom._runtime.messages import showing
from factorloom._runtime.run import Run
from factorloom._runtime.wording import Message
from factorloom._tables import ReadOptions
from factorloom.errors import InputError
from factorloom.evaluation._options import ReplayOptions, TestSet, fitted_model


@fork_safe
def evaluate(
    model: Any,
    data: Any,
    y: Any = None,
    *,
    label: str | None = None,
    by: str | None = None,
    bins: int | None = None,
    columns: Mapping[str, str] | None = None,
    allow: Any = None,
    include_seen: bool = False,
    next: bool = False,
    sample: int | None = None,
    untimed: bool = False,
    random_state: int = 0,
    threads: int | None = None,
    verbose: bool = False,
    **reading: Any,
) -> Any:
    """Measure a fitted model on held-out rows.

    A click model gives a `ClickEvaluation`, an item recommender an `ItemEvaluation`, and a place
    recommender a `RankingEvaluation`. With `next`, a recommender gives a `NextEvaluation`.

    Args:
        model: A fitted estimator or recommender, or the path of a saved one.
        data: A table or file. For items it has the columns of the training events. For places it
            has `user`, `place`, and `hour` or `time`, or is `Checkins`.
        y: For a click model, the labels, if `data` does not hold them.
        label: For a click model, the label's column, if it has another name than in training.
        by: For a click model, a column whose segments each get their own figures.
        bins: The ranges into which a `by` column of numbers or dates is cut, or 0 for none. By
            default, 10 for a quantity with many values.
        columns: For a recommender, the column of a role whose name is not recognised.
        allow: For an item recommender, rank only these items, such as the new ones.
        include_seen: For an item recommender, list and score known users' repeats too. A replay
            always gives the figures both with and without them.
        next: Replay the rows in order of time through a copy of the recommender, and score its
            lists of what each user does next.
        sample: With `next`, the most queries to score: 3,000 by default, or 0 for all.
        untimed: With `next`, do not tell a place model when each check-in happens.
        random_state: The seed of a recommender's sample and intervals.
        threads: By default, every core.
        verbose: Show notices and progress on standard error.
        **reading: For a file: `encoding`, `format`, `decimal`, `date_order`, `sheet` and `header`.
    """
    run = Run(random_state, threads, verbose)
    test = TestSet(data, columns or {}, ReadOptions(**reading))
    if not next and (sample is not None or untimed):
        raise InputError(Message("`sample` and `untimed` go with `next`"))
    if bins is not None and not by:
        raise InputError(Message("`bins` goes with `by`"))
    replay = ReplayOptions.from_arguments(sample, untimed, random_state) if next else None

    with showing(verbose):
        model = fitted_model(model)
        kind = model.describe()["kind"]
        if kind != "items" and allow is not None:
            raise InputError(Message("`allow` is for an item recommender"))
        if kind != "items" and include_seen:
            raise InputError(Message("`include_seen` is for an item recommender"))
        if kind != "poi" and untimed:
            raise InputError(Message("`untimed` is for a recommender of places"))

        if kind == "click":
            from factorloom.evaluation._clicks.evaluate import evaluate_clicks

            if next:
                raise InputError(Message("`next` is for a recommender"))
            return evaluate_clicks(model, test, y=y, label=label, by=by, bins=bins, threads=threads)

        if y is not None or label or by:
            raise InputError(
                Message("y, `label` and `by` are for a click model, not a recommender")
            )
        if kind == "items":
            from factorloom.evaluation._items.evaluate import evaluate_items

            return evaluate_items(model, test, replay, run, allow=allow, include_seen=include_seen)

        from factorloom.evaluation._places.evaluate import evaluate_new_places, evaluate_next_place

        if replay is None:
            return evaluate_new_places(model, test, run)
        return evaluate_next_place(model, test, replay, run)
