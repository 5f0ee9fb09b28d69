import numpy as np
import pytest

from factorloom._click.auto.merging import merge_models, truncate
from factorloom._click.auto.stacking import Stacker
from factorloom._fm.data.rows import Examples
from factorloom._fm.encoding.fields import CategoryField
from factorloom._fm.encoding.table_encoder import TableEncoder
from factorloom._fm.encoding.vocabulary import Vocabulary
from factorloom._fm.models.base import Shape, architecture
from factorloom._fm.models.weights import Weights
from factorloom._fm.registry import MODELS
from factorloom._runtime.threads import Workers

PAIRWISE = [name for name in MODELS if architecture(name).is_pairwise]


def setting(names, values, separator=None):
    """Return random members over three fields, and rows. The last field may hold lists."""
    random, texts = np.random.default_rng(0), list(map(str, range(values)))
    encoder = TableEncoder(
        [
            CategoryField("a", Vocabulary(texts)),
            CategoryField("b", Vocabulary(texts[:5])),
            CategoryField("c", Vocabulary(texts), separator),
        ]
    )
    terms = []
    with Workers(1) as workers:
        for seed, name in enumerate(names):
            shape = Shape(name, encoder.n_features, 3, 3 * architecture(name).has_factors)
            weights = Weights.random(shape, 0.5 + seed / 10, 0.4, seed, workers)
            weights.linear[:], weights.bias[0] = random.normal(size=shape.features), seed
            weights.shared[0] *= 0.7
            terms.append((0.1 + seed / 5, weights))
    cells = [random.choice(texts, 4, replace=False).tolist() for _ in range(200)]
    rows = encoder.encode_rows(
        [{"a": a, "b": b, "c": f"{c}|{d}" if separator else c} for a, b, c, d in cells]
    )
    return encoder, terms, rows, sum(share * weights.score(rows) for share, weights in terms)


def merge(terms, model, rank, encoder):
    with Workers(2) as workers:
        counts = np.random.default_rng(0).integers(0, 50, encoder.n_features)
        shape = Shape(model, encoder.n_features, 3, rank)
        return merge_models(
            terms, shape, cross_scale=0.3, encoder=encoder, counts=counts, workers=workers
        )


@pytest.mark.parametrize("separator", [None, "|"])
@pytest.mark.parametrize("values", [6, 90])
@pytest.mark.parametrize(
    ("model", "names"), [("ffm", PAIRWISE), ("fm", ["fm", "linear", "fm", "fm"])]
)
def test_with_enough_factors_a_merged_model_gives_the_weighted_sum(model, names, values, separator):
    encoder, terms, rows, wanted = setting(names, values, separator)
    np.testing.assert_allclose(merge(terms, model, 16, encoder).score(rows), wanted, atol=2e-4)


def test_the_first_factors_are_the_best_few():
    encoder, terms, rows, wanted = setting(PAIRWISE, 90)
    whole = merge(terms, "ffm", 16, encoder)
    errors = [np.std(truncate(whole, rank).score(rows) - wanted) for rank in (1, 2, 6, 12)]
    assert errors == sorted(errors, reverse=True) and errors[-1] < 1e-4 < errors[-2]


def stacked(scores, labels):
    return Stacker(Examples(None, labels), "squared", np.zeros(len(labels))).weights(list(scores.T))


def test_weights_follow_the_data_only_where_there_is_enough():
    random = np.random.default_rng(0)
    scores = random.normal(size=(50_000, 3))
    labels = scores @ [0.8, 0.2, 0] + random.normal(size=50_000)
    assert stacked(scores, labels) == pytest.approx([0.8, 0.2, 0], abs=0.03)
    alike = labels[:50, None] + 0.1 * scores[:50] + random.normal(size=(50, 1))
    assert stacked(alike, labels[:50]).min() > 0.1


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("n_rows", [100, 1000])
def test_many_poor_members_do_not_outvote_a_good_one(seed, n_rows):
    random = np.random.default_rng(seed)
    truth = random.normal(size=n_rows)
    labels = truth + random.normal(size=n_rows)
    poor = (0.3 * truth + 0.7 * random.normal(size=n_rows))[:, None].repeat(8, axis=1)
    scores = np.column_stack([truth, poor])
    gaps = (labels - scores @ stacked(scores, labels)) ** 2 - (labels - truth) ** 2
    assert gaps.mean() <= 1.01 * gaps.std() / n_rows**0.5
