"""The softmax loss over the rows of a group, for grades of relevance."""

import numpy as np

from factorloom._fm.losses.links import LOG
from factorloom._fm.losses.softmax import Softmax


class Graded(Softmax):
    """The loss is least where exp(score) is proportional to the grade, which it predicts."""

    link = LOG

    def curvature(self, scores: np.ndarray) -> np.ndarray:
        return LOG.inverse(scores)


LOSS = Graded()
