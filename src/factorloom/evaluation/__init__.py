"""Splits, metrics, comparisons and reports: what the commands that measure a model do, from Python."""

from factorloom.evaluation._check import check
from factorloom.evaluation._evaluate import evaluate
from factorloom.evaluation._experiments import compare, study, tune
from factorloom.evaluation._metrics import (
    auc,
    log_loss,
    ndcg,
    normalised_entropy,
    precision,
    recall,
    rmse,
)
from factorloom.evaluation._results import (
    ClickEvaluation,
    Comparison,
    ItemEvaluation,
    NextEvaluation,
    RankingEvaluation,
    Study,
)
from factorloom.evaluation._splits import Split, prepare

__all__ = [
    "ClickEvaluation",
    "Comparison",
    "ItemEvaluation",
    "NextEvaluation",
    "RankingEvaluation",
    "Split",
    "Study",
    "auc",
    "check",
    "compare",
    "evaluate",
    "log_loss",
    "ndcg",
    "normalised_entropy",
    "precision",
    "prepare",
    "recall",
    "rmse",
    "study",
    "tune",
]

for _class in (
    ClickEvaluation,
    Comparison,
    ItemEvaluation,
    NextEvaluation,
    RankingEvaluation,
    Split,
    Study,
):
    _class.__module__ = __name__
