"""What the ranker gains from its crosses and from each group of signals, on validation data."""

import dataclasses
from collections import defaultdict

from benchmarks.processes import say
from benchmarks.real_places import ABSENT, CREDIT, PlaceSplit, chosen_splits
from benchmarks.results import Options, Report, Table
from factorloom import read_checkins
from factorloom._poi.data.splits import HeldOut
from factorloom._poi.models.base import FitContext
from factorloom._poi.models.ranker.model import Ranker
from factorloom._poi.models.ranker.signals import GROUPS, usable_signals
from factorloom._poi.models.ranker.training import TrainingSet, train_second_stage, usable_hold_outs
from factorloom.evaluation._places.holdouts import bootstrap_over, cut_hold_outs
from factorloom.evaluation._scores import RECALL, Scores, join_scores

CUTS = 4
_ALL = "all"
_CROSSES = "crosses"


def run(options: Options) -> Report:
    columns = {str(split): _column(split) for split in chosen_splits(options)}
    if not columns:
        return Report(notes=[ABSENT])
    rows = []
    for part in (_ALL, _CROSSES, *GROUPS):
        row = {"Part": "Recall@10 with everything" if part == _ALL else part}
        for split, column in columns.items():
            row[split] = column.get(part, "–")
        rows.append(row)
    title = "The gain from each part over a ranker without it, with its 95% interval"
    notes = [
        f"A future split has {CUTS} rolling cuts. The candidates are the same throughout.",
        CREDIT,
    ]
    return Report(tables=[Table(title, rows)], notes=notes)


def _column(split: PlaceSplit) -> dict[str, str]:
    visits = read_checkins(split.path("train"), **split.companions, timezone="UTC")._visits
    held_outs = cut_hold_outs(visits, split.kind, CUTS if split.kind == "future" else 1)
    scores = defaultdict(list)
    for number, held_out in enumerate(held_outs, 1):
        say(f"{split}: hold-out {number} of {len(held_outs)}")
        for part, recalls in _without_each(held_out, FitContext(split.kind)).items():
            scores[part].append(recalls)
    bootstrap = bootstrap_over(held_outs)
    with_all = join_scores(scores.pop(_ALL))[RECALL]
    column = {_ALL: f"{bootstrap.mean(with_all):.4f}"}
    for part, without_part in scores.items():
        gain = bootstrap.gain(with_all, join_scores(without_part)[RECALL])
        low, high = gain.relative_interval
        column[part] = f"{gain.relative:+.1%} ({low:+.0%} to {high:+.0%})"
    return column


def _without_each(held_out: HeldOut, context: FitContext) -> dict[str, Scores]:
    """Return the recalls without each part. Only the second stage is trained again each time."""
    train = held_out.train
    ranker = Ranker()
    ranker.visits = train
    signals = usable_signals(train)
    training_sets = ranker.build_training_sets(usable_hold_outs(train, context), signals, context)
    test_set = TrainingSet.build(
        held_out,
        ranker.fit_first_stage(train, context),
        signals,
        n_candidates=ranker.params.candidates,
        threads=None,
    )

    def recalls_with(kept: list[str], crosses: int) -> Scores:
        columns = [signals.index(name) for name in kept]

        def narrow(pairs: TrainingSet) -> TrainingSet:
            return dataclasses.replace(pairs, signals=pairs.signals[:, columns])

        narrowed = [narrow(training_set) for training_set in training_sets]
        machine, _ = train_second_stage(narrowed, kept, crosses, context.seed)
        return {RECALL: narrow(test_set).recalls_of(machine)}

    crosses = ranker.params.crosses
    scores = {_ALL: recalls_with(signals, crosses), _CROSSES: recalls_with(signals, 0)}
    for group in GROUPS:
        kept = usable_signals(train, group)
        if kept != signals:
            scores[group] = recalls_with(kept, crosses)
    return scores
