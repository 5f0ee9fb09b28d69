"""What each group of the ranker's signals adds, and its crosses, on hold-outs cut from the training files."""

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
_ALL, _CROSSES = "all", "crosses"


def run(options: Options) -> Report:
    columns = {str(split): _column(split) for split in chosen_splits(options)}
    parts = {_ALL: "Recall@10 with everything", **{part: part for part in (_CROSSES, *GROUPS)}}
    rows = [
        {"Part": heading} | {split: column.get(part, "–") for split, column in columns.items()}
        for part, heading in parts.items()
    ]
    title = "The gain from each part over a ranker without it, with its 95% interval"
    notes = [
        f"A future split has {CUTS} rolling cuts. The candidates are the same throughout.",
        CREDIT,
    ]
    return Report(tables=[Table(title, rows)], notes=notes) if columns else Report(notes=[ABSENT])


def _column(split: PlaceSplit) -> dict[str, str]:
    visits = read_checkins(split.path("train"), **split.companions, timezone="UTC")._visits
    held_outs, scores = (
        cut_hold_outs(visits, split.kind, CUTS if split.kind == "future" else 1),
        defaultdict(list),
    )
    for number, held_out in enumerate(held_outs, 1):
        say(f"{split}: hold-out {number} of {len(held_outs)}")
        for part, recalls in _without_each(held_out, FitContext(split.kind)).items():
            scores[part].append(recalls)
    bootstrap, whole = bootstrap_over(held_outs), join_scores(scores.pop(_ALL))[RECALL]
    gains = {
        part: bootstrap.gain(whole, join_scores(rest)[RECALL]) for part, rest in scores.items()
    }
    shown = {
        part: "{:+.1%} ({:+.0%} to {:+.0%})".format(gain.relative, *gain.relative_interval)
        for part, gain in gains.items()
    }
    return {_ALL: f"{bootstrap.mean(whole):.4f}", **shown}


def _without_each(held_out: HeldOut, run: FitContext) -> dict[str, Scores]:
    """The first stage is fitted once; only the second is trained again."""
    ranker, train = Ranker(), held_out.train
    ranker.visits, names = train, usable_signals(train)
    training_sets = ranker.build_training_sets(usable_hold_outs(train, run), names, run)
    exam = TrainingSet.build(
        held_out,
        ranker.fit_first_stage(train, run),
        names,
        n_candidates=ranker.params.candidates,
        threads=None,
    )
    crosses = ranker.params.crosses
    variants = {_ALL: (names, crosses), _CROSSES: (names, 0)}
    variants |= {
        group: (kept, crosses)
        for group in GROUPS
        if (kept := usable_signals(train, group)) != names
    }
    scores = {}
    for part, (kept, length) in variants.items():
        columns = [names.index(name) for name in kept]
        *narrowed, test = (
            dataclasses.replace(each, signals=each.signals[:, columns])
            for each in (*training_sets, exam)
        )
        scores[part] = {
            RECALL: test.recalls_of(train_second_stage(narrowed, kept, length, run.seed)[0])
        }
    return scores
