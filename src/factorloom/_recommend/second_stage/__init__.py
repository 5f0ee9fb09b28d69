"""The second stage of a recommender: a factorization machine that ranks a short list of candidates.

A recommender describes each candidate by a row of numbers, called signals. The machines here learn
to score such rows from lists whose right answers are known. They know nothing of items or places.
"""

from factorloom._recommend.second_stage.knot_machine import KnotMachine
from factorloom._recommend.second_stage.lists import CandidateLists
from factorloom._recommend.second_stage.standardized_machine import StandardizedMachine
from factorloom._recommend.second_stage.training import LearningRates, SoftmaxTrainer, softmax_loss

__all__ = [
    "CandidateLists",
    "KnotMachine",
    "LearningRates",
    "SoftmaxTrainer",
    "StandardizedMachine",
    "softmax_loss",
]
