import dataclasses

import numpy as np
import pytest

from factorloom._metrics.ranking import MAIN
from factorloom.evaluation._places.holdouts import hold_outs
from factorloom.evaluation._ranking import Bootstrap


def test_an_interval_is_over_users_and_a_gain_is_paired(town_checkins):
    (cut,) = hold_outs(town_checkins._visits, "random")
    values = np.random.default_rng(0).random(cut.train.n_users)[cut.queries.user]
    bootstrap = Bootstrap([dataclasses.replace(cut, slot=np.zeros_like(cut.slot))])
    low, high = bootstrap.summary([{MAIN: values}])["intervals"][MAIN]
    by_user = np.bincount(cut.queries.user, values - values.mean())
    assert high - low == pytest.approx(2 * 1.96 * np.linalg.norm(by_user) / len(values), rel=0.15)
    gain = bootstrap.gain([{MAIN: 1.1 * values}], [{MAIN: values}])
    assert (gain.relative, *gain.relative_interval) == pytest.approx([0.1] * 3)
