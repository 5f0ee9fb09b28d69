"""RecTools' SASRec (Kang and McAuley 2018), trained on the CPU until it reaches a target."""

import os
import time
from typing import Any

import pandas as pd
import torch
from pytorch_lightning import Trainer, seed_everything
from rectools import Columns
from rectools.dataset import Dataset
from rectools.models import SASRecModel

from benchmarks.peers.list_task import ListTask, Question


def train_to_target(
    folder: str, settings: dict[str, Any], target: float, max_seconds: float
) -> list[dict[str, Any]]:
    """Train until the main test figure reaches `target`, or an epoch ends after `max_seconds`.

    Return the figures after each epoch, with the time spent so far. Scoring is not counted.
    """
    torch.set_num_threads(int(os.environ["OMP_NUM_THREADS"]))
    seed_everything(0, verbose=False)
    task = ListTask.load(folder, "test")
    (question,) = task.questions
    train = _dataset(task.users, task.items)
    queries = _query_dataset(question)
    model = SASRecModel(**settings, get_trainer_func=cpu_trainer, recommend_torch_device="cpu")

    epochs = []
    seconds = cpu_seconds = 0.0
    while True:
        began = time.perf_counter()
        cpu_began = time.process_time()
        model.fit_partial(train, min_epochs=1, max_epochs=1)
        seconds += time.perf_counter() - began
        cpu_seconds += time.process_time() - cpu_began
        figures = question.measure(_recommend(model, queries, question))
        epochs.append({"figures": figures, "seconds": seconds, "cpu_seconds": cpu_seconds})
        if figures[question.metrics[-1]] >= target or seconds >= max_seconds:
            return epochs


def cpu_trainer() -> Trainer:
    return Trainer(
        accelerator="cpu",
        devices=1,
        logger=False,
        enable_checkpointing=False,
        enable_model_summary=False,
        enable_progress_bar=False,
    )


def _dataset(users: list[Any], items: list[str]) -> Dataset:
    """Return events as a dataset, with times that keep them in the given order."""
    events = {
        Columns.User: users,
        Columns.Item: items,
        Columns.Weight: 1.0,
        Columns.Datetime: pd.to_datetime(range(len(items)), unit="s"),
    }
    return Dataset.construct(pd.DataFrame(events))


def _query_dataset(question: Question) -> Dataset:
    """Return the histories as a dataset in which each query's number is a user."""
    numbers = []
    items = []
    for number, history in enumerate(question.histories):
        numbers += [number] * len(history)
        items += history
    return _dataset(numbers, items)


def _recommend(model: SASRecModel, queries: Dataset, question: Question) -> list[list[str]]:
    numbers = list(range(len(question.histories)))
    table = model.recommend(
        numbers,
        queries,
        question.k,
        filter_viewed=not question.include_seen,
        on_unsupported_targets="ignore",
    )
    lists = table.sort_values(Columns.Rank).groupby(Columns.User)[Columns.Item].agg(list).to_dict()
    return [lists.get(number, []) for number in numbers]
