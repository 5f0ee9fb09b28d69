import numpy as np
import pytest
from scipy.special import logsumexp

from factorloom._items.data.reading import read_data
from factorloom._items.fm import training
from factorloom._items.fm.kernels import VECTOR_SQUARES, WEIGHT, WEIGHT_SQUARES
from factorloom._items.fm.machine import ItemFM
from factorloom._items.fm.sequences import sequences_of
from factorloom._items.params import ItemRoles
from factorloom._items.settings import FirstStageSettings
from factorloom._simulate.items import simulate_shop
from factorloom._tables import ReadOptions

FACTORS = 19


def trainer_for(timed=True, context=(), **settings):
    events, items, users = simulate_shop(500, 20, 48)
    events = (events if timed else events.drop("time")).with_columns(weight=1 + np.arange(500) % 3)
    data = read_data(events, items, users, ItemRoles(context=context), ReadOptions())
    settings = {"n_factors": FACTORS, "id_dropout": 0.4, "learning_rate": 1.0, "l2": 0.0} | settings
    trainer = training.SampledSoftmaxTrainer(sequences_of(data), FirstStageSettings(**settings), 0)
    trainer.vectors *= 15
    trainer.scalars[:, WEIGHT] = np.random.default_rng(1).normal(0, 0.3, len(trainer.scalars))
    return data, trainer


def dense(summand, width):
    (starts, features, values), rows = summand.rows, np.zeros((len(summand.chosen), width))
    for position, (row, hidden) in enumerate(zip(summand.chosen, summand.hidden, strict=True)):
        cells = slice(starts[row] + hidden, starts[row + 1])
        np.add.at(rows[position], features[cells], values[cells])
    return rows


def loss_by_numpy(trainer, draw):
    width = len(trainer.vectors)
    asking = sum(dense(part, width) for part in draw.query_parts)
    targets, negatives = dense(draw.targets, width), dense(draw.negatives, width)
    own = np.array(
        [
            np.isin(draw.negatives.chosen, trainer.items[first:end])
            for first, _, _, end in draw.spans
        ]
    )

    def loss(vectors, weights):
        queries = asking @ vectors
        logits = np.where(
            own, -np.inf, queries @ (negatives @ vectors).T + negatives @ weights + draw.log_draws
        )
        scores = (queries[draw.owners] * (targets @ vectors)).sum(axis=1) + targets @ weights
        return draw.importance @ (
            np.logaddexp(scores, logsumexp(logits, axis=1)[draw.owners]) - scores
        )

    return loss


@pytest.mark.parametrize("case", [{}, {"timed": False}, {"context": ["device"]}])
def test_the_loss_is_numpys_and_the_step_follows_its_finite_differences(case):
    _, trainer = trainer_for(**case)
    spans, users = trainer.cut_queries()
    draw = trainer.sample(spans[::7], users[::7], np.random.default_rng(0))
    assert 0 < draw.targets.hidden.mean() < 1
    loss, before = (
        loss_by_numpy(trainer, draw),
        (trainer.vectors.astype(float), trainer.scalars[:, WEIGHT].astype(float)),
    )
    trainer.scalars[:, [WEIGHT_SQUARES, VECTOR_SQUARES]] = (
        1e8  # The step is then the gradient over 10,000.
    )
    assert trainer.step(draw, np.full(48, -1, np.int32)) == pytest.approx(loss(*before), rel=1e-5)
    gradients, random = (
        [(before[0] - trainer.vectors) * 1e4, (before[1] - trainer.scalars[:, WEIGHT]) * 1e4],
        np.random.default_rng(2),
    )
    assert not trainer.vectors[:, FACTORS:].any()
    for which in (0, 0, 0, 1, 1):
        way = [random.normal(size=part.shape) * (at == which) for at, part in enumerate(before)]
        up, down = (
            loss(*(part + step * move for part, move in zip(before, way, strict=True)))
            for step in (1e-5, -1e-5)
        )
        assert (gradients[which] * way[which]).sum() == pytest.approx(
            (up - down) / 2e-5, rel=0.01, abs=0.03
        )


def test_a_step_is_adagrads_with_the_penalty():
    random = np.random.default_rng(0)
    vectors, sum_gradient = random.normal(size=(2, 1, 16)).astype("f4")
    scalars, rows = (
        np.array([[0.5, 2, 3, 0]], "f4"),
        (np.array([0, 1], "i4"), np.zeros(1, "i4"), np.array([0.5], "f4")),
    )
    gradient = 0.5 * sum_gradient + 0.2 * 3 * 0.5**2 * vectors
    expected = vectors - 0.1 * gradient / np.sqrt(3 + (gradient**2).mean())
    training.descend(
        rows,
        np.zeros(1, int),
        np.zeros(1, bool),
        vectors,
        scalars,
        sum_gradient,
        np.array([4], "f4"),
        np.array([3], "f4"),
        0.1,
        0.2,
    )
    assert vectors == pytest.approx(expected, rel=1e-5)
    assert scalars[0, WEIGHT] == pytest.approx(0.5 - 0.1 * 2 / np.sqrt(2 + 4))


def test_the_corrected_sample_estimates_the_sum_over_all_items():
    data, trainer = trainer_for()
    (spans, users), random = trainer.cut_queries(), np.random.default_rng(0)
    odds = np.exp(random.normal(size=48)) * (data.log.popularity > 0)
    draws = [trainer.sample(spans[:1], users[:1], random) for _ in range(300)]
    assert np.mean(
        [odds[draw.negatives.chosen] @ np.exp(draw.log_draws) for draw in draws]
    ) == pytest.approx(odds.sum(), rel=0.02)


@pytest.mark.parametrize("timed", [True, False])
def test_each_event_is_a_target_once_and_never_in_its_own_history(timed):
    data, trainer = trainer_for(timed)
    spans, users = trainer.cut_queries()
    draw, first = (
        trainer.sample(spans, users, np.random.default_rng(0)),
        trainer.sequences.first_history_feature,
    )
    pairs = sorted(zip(users[draw.owners], draw.targets.chosen, strict=True))
    assert pairs == sorted(zip(*data.log.counts.nonzero(), strict=True))
    histories = dense(draw.query_parts[1], len(trainer.vectors))[:, first : first + 48]
    assert not histories[draw.owners, draw.targets.chosen].any()
    expected = spans[:, 1] - spans[:, 0] + (0 if timed else spans[:, 3] - spans[:, 2])
    assert np.count_nonzero(histories, axis=1).tolist() == expected.tolist()


def test_a_history_is_weighed_at_query_time_as_in_training():
    data, trainer = trainer_for()
    starts = data.log.likes.starts
    after_all = np.column_stack([starts[:-1], starts[1:], starts[1:], starts[1:]])
    history = trainer.sample(after_all, np.arange(20), np.random.default_rng(0)).query_parts[1]
    machine = ItemFM.from_table(trainer.vectors[:, : FACTORS + 1], data)
    expected = dense(history, len(trainer.vectors)) @ trainer.vectors[:, :FACTORS]
    assert machine.history_vectors(data.log, np.arange(20)) == pytest.approx(expected, abs=1e-5)
