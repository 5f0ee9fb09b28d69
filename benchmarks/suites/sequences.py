"""The default item model on published benchmarks and a shop, beside ALS, SASRec and counters.

`--only` takes sets (beauty, yoochoose, gowalla, shop), contenders (ours, implicit, counters,
sasrec), both, or latency. Our model is always fitted. SASRec runs for `--time-limit` times as long.
"""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median
from typing import Any

import factorloom as fl
from benchmarks import counters, list_latency
from benchmarks.environments import IMPLICIT, RECTOOLS
from benchmarks.markdown import quantity, settings_text, times
from benchmarks.peers.list_task import ListTask, Question
from benchmarks.processes import CORES, Failed, Finished, call, factorloom, say, scratch
from benchmarks.real_places import PlaceSplit
from benchmarks.real_sequences import (
    ABSENT,
    CREDIT,
    PUBLISHED,
    SASREC,
    SEQUENCE_SETS,
    SHOP,
    SequenceSet,
)
from benchmarks.results import Options, Report, Table
from factorloom.errors import FactorloomWarning

_ALL_SETS = [data.name for data in SEQUENCE_SETS]
_SETS_OF_CONTENDER = {
    "ours": _ALL_SETS,
    "implicit": _ALL_SETS,
    "counters": [SHOP.name],
    "sasrec": [SASREC.data],
}
_ALS_GRID = {"factors": [32, 128, 256], "regularization": [10.0, 100.0], "alpha": [3.0, 30.0]}
_ALS_HALF_LIVES = [None, 90, 30]  # in days, for a set with a calendar
# These settings are listed with the published figure. On a CPU, a batch with the full softmax takes
# nearly three times as long.
_SASREC_SETTINGS = {
    "n_factors": 64,
    "n_blocks": 1,
    "n_heads": 1,
    "dropout_rate": 0.2,
    "session_max_len": 50,
    "lr": 0.001,
    "loss": "sampled_softmax",
    "n_negatives": 256,
}
_WARM_UP_EVENTS = 30_000
_PLACES = PlaceSplit("gowalla_nyc", "future")  # It has about as many places as the shop has items.
_NOTES = [
    "Every test query is scored, and all items are ranked. Our time is that of the whole command, "
    "from the CSV file to a saved model. A peer's is that of its last fit alone, without its "
    "imports, reading or tuning.",
    CREDIT,
]


@dataclass(frozen=True)
class _Result:
    """One model's figures on one question."""

    model: str
    question: str
    figures: dict[str, float]
    seconds: float | None = None
    cpu_seconds: float | None = None
    settings: dict[str, Any] = field(default_factory=dict)


def run(options: Options) -> Report:
    contenders = [name for name in _SETS_OF_CONTENDER if options.wants(name)]
    report = Report()
    with scratch() as folder:
        for data in _chosen_sets(options, contenders):
            _add_set(report, data, contenders or list(_SETS_OF_CONTENDER), folder, options)
        if options.wants("latency"):
            _add_latency(report, folder)
    report.notes += _NOTES if report.tables else [ABSENT]
    return report


def _chosen_sets(options: Options, contenders: list[str]) -> list[SequenceSet]:
    """Return the sets that `--only` names, or else those on which its contenders run."""
    names = {name for name in _ALL_SETS if options.wants(name)}
    if not names:
        for contender in contenders:
            names.update(_SETS_OF_CONTENDER[contender])
    return [data for data in SEQUENCE_SETS if data.name in names and data.path("train").exists()]


def _add_set(
    report: Report, data: SequenceSet, contenders: list[str], folder: Path, options: Options
) -> None:
    task = data.test_task()
    task.save(folder, "test")
    ours = _run_ours(data, task, folder, options.rounds or 1)
    results = list(ours)
    for name in contenders:
        if name == "ours" or data.name not in _SETS_OF_CONTENDER[name]:
            continue
        say(f"{data.name}: {name}")
        try:
            if name == "implicit":
                results += _run_implicit(data, folder, options.quick)
            elif name == "counters":
                results += _run_counters(task)
            else:
                time_limit = 1 if options.quick else options.time_limit
                result, note = _run_sasrec(task, folder, ours[0], time_limit)
                results.append(result)
                report.notes.append(note)
        except Failed as error:
            report.notes.append(f"{data.name}: {name} {error.summary()}")
    report.tables += [_table(data, question, results) for question in task.questions]


def _fit(data: SequenceSet, events: Path, model: Path) -> Finished:
    items = data.path("items") if data.path("items").exists() else None
    return factorloom("items fit", events, "-o", model, items=items)


def _run_ours(data: SequenceSet, task: ListTask, folder: Path, rounds: int) -> list[_Result]:
    say(f"{data.name}: Factorloom")
    path = folder / data.name
    data.read("train").head(_WARM_UP_EVENTS).write_csv(folder / "few.csv")
    _fit(data, folder / "few.csv", path)  # This compiles whatever is not yet cached.
    fits = [_fit(data, data.path("train"), path) for _ in range(rounds)]
    seconds = median(fit.seconds for fit in fits)
    cpu_seconds = median(fit.cpu_seconds for fit in fits)
    model = fl.load(path)
    results = []
    for question in task.questions:
        figures = question.measure(our_lists(model, question))
        results.append(_Result("Factorloom", question.name, figures, seconds, cpu_seconds))
    return results


def our_lists(model: fl.ItemRecommender, question: Question) -> list[list[str]]:
    """Return a list of items for each of a question's queries."""
    if question.users is None:
        queries: Any = {"history": question.histories}
        key_column = "query"
        keys: Any = range(len(question.histories))
    else:
        queries = keys = question.users
        key_column = "user"
    with warnings.catch_warnings(action="ignore", category=FactorloomWarning):  # of unknown ids
        table = model.recommend_batch(queries, question.k, include_seen=question.include_seen)
    lists = dict(table.group_by(key_column).agg("item").iter_rows())
    return [lists.get(key, []) for key in keys]


def _run_implicit(data: SequenceSet, folder: Path, quick: bool) -> list[_Result]:
    valid = data.validation_task()
    valid.save(folder, "valid")
    grid: dict[str, list[Any]] = dict(_ALS_GRID)
    if valid.ages is not None:
        grid["half_life"] = _ALS_HALF_LIVES
    if quick:
        grid = {setting: values[:1] for setting, values in grid.items()}
    tuned = IMPLICIT.call("tune_for_lists", threads=CORES, folder=folder, grid=grid).result
    return [_Result("implicit ALS, tuned", name, **result) for name, result in tuned.items()]


def _run_counters(task: ListTask) -> Iterator[_Result]:
    for question in task.questions:
        lists_by_counter = {
            "The week's best sellers": counters.best_sellers(task, question, days=7),
            "The fortnight's best sellers": counters.best_sellers(task, question, days=14),
        }
        if question.include_seen and any(question.histories):
            lists_by_counter["The customer's most bought"] = counters.most_bought(task, question)
        for name, lists in lists_by_counter.items():
            yield _Result(name, question.name, question.measure(lists))


def _run_sasrec(
    task: ListTask, folder: Path, ours: _Result, time_limit: float
) -> tuple[_Result, str]:
    """Return SASRec's result when it stopped, and a sentence that compares its time with ours."""
    assert ours.seconds
    target = SASREC.figures["NDCG"]
    epochs = RECTOOLS.call(
        "train_to_target",
        threads=CORES,
        blas_threads=CORES,
        folder=folder,
        settings=_SASREC_SETTINGS,
        target=target,
        max_seconds=time_limit * ours.seconds,
    ).result
    settings = _SASREC_SETTINGS | {"epochs": len(epochs)}
    result = _Result("RecTools SASRec", task.questions[0].name, **epochs[-1], settings=settings)
    ratio = times(epochs[-1]["seconds"] / ours.seconds)
    best = max(epoch["figures"]["NDCG"] for epoch in epochs)
    if best >= target:
        note = f"SASRec takes {ratio} our time to reach its published NDCG@10 of {target}."
    else:
        note = (
            f"SASRec takes more than {ratio} our time to reach its published NDCG@10 of {target}: "
            f"it had reached {best:.4f} when it was stopped."
        )
    return result, f"{note} Ours reaches {ours.figures['NDCG']:.4f}."


def _table(data: SequenceSet, question: Question, results: list[_Result]) -> Table:
    def row(model: str, figures: dict[str, float], detail: str) -> dict[str, Any]:
        scores = {f"{metric}@{question.k}": figures[metric] for metric in question.metrics}
        return {"Model": model, **scores, "Fit": "", "CPU": "", "Settings or source": detail}

    rows = []
    for result in results:
        if result.question == question.name:
            rows.append(row(result.model, result.figures, settings_text(result.settings)))
            if result.seconds and result.cpu_seconds:
                rows[-1]["Fit"] = quantity(result.seconds, "s")
                rows[-1]["CPU"] = quantity(result.cpu_seconds, "s")
    for published in PUBLISHED:
        if published.data == data.name:
            rows.append(row(f"Published: {published.model}", published.figures, published.source))
    return Table(f"{data.name}, {question.name}; {len(question.answers):,} queries", rows)


def _add_latency(report: Report, folder: Path) -> None:
    if not (SHOP.path("train").exists() and _PLACES.path("train").exists()):
        report.notes.append(f"The latency part needs the shop and {_PLACES}.")
        return
    say("Timing single queries")
    shop_model = folder / SHOP.name
    if not shop_model.exists():
        _fit(SHOP, SHOP.path("train"), shop_model)
    factorloom("poi fit", *_PLACES.arguments, "-o", folder / "places")
    samples = call(
        f"{list_latency.__name__}:time_calls",
        shop_model=shop_model,
        shop_events=SHOP.path("train"),
        place_model=folder / "places",
    ).result

    def row(work: str, kind: str, baseline: str | None) -> dict[str, str]:
        seconds = samples[kind]
        ratio = times(median(seconds) / median(samples[baseline])) if baseline else ""
        time = quantity(median(seconds), "s", min(seconds), max(seconds))
        return {"Work": work, "Time": time, "Ratio to the row above": ratio}

    session = f"a session of {list_latency.SESSION_ITEMS} items"
    rows = [
        row(f"One next-place query on {_PLACES.city}", "place", None),
        row(f"One list in the shop, for a known user with {session}", "list", "place"),
        row(f"An update of the shop with {list_latency.UPDATE_EVENTS} events", "update", "list"),
    ]
    report.tables.append(Table("Single calls, in one process", rows))
