"""Recall@10 of the main place models, on the test files of five real splits."""

from benchmarks.processes import factorloom, say, scratch
from benchmarks.real_places import ABSENT, CREDIT, PlaceSplit, chosen_splits
from benchmarks.results import Options, Report, Table

BASELINES = ("ease", "popular")
MODELS = ("ranker", "tenmf", *BASELINES)


def run(options: Options) -> Report:
    rows = []
    for split in chosen_splits(options):
        recalls = {model: _recall(split, model) for model in MODELS}
        rows.append({"Split": str(split)} | recalls)
    return Report(
        tables=[Table("Recall@10 on the test file", rows)], notes=[CREDIT if rows else ABSENT]
    )


def _recall(split: PlaceSplit, model: str) -> float:
    say(f"{split}: {model}")
    tune = model in BASELINES  # The other models tune themselves.
    with scratch() as folder:
        path = folder / "model"
        factorloom("poi fit", *split.arguments, "-o", path, model=model, tune=tune, min_visitors=1)
        return factorloom("poi evaluate", path, split.path("test"), json=True).json()["recall@10"]
