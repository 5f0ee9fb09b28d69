"""What every model in the registry must do, with every solver that supports it."""

import numpy as np
import polars as pl
import pytest

import factorloom as fl
from factorloom._fm.data.dataset import Dataset
from factorloom._fm.data.rows import Examples, join_rows
from factorloom._fm.models.base import architecture
from factorloom._fm.models.weights import STARTING_SQUARES
from factorloom._fm.registry import MODELS, SOLVERS
from factorloom._fm.solvers.base import solver_class
from factorloom._fm.solvers.epochs import loss_sums
from tests.fm.models import formulas
from tests.fm.models.formulas import (
    LAYOUTS,
    RATE,
    plain_scores,
    random_rows,
    random_weights,
    tokens,
    trained,
)

SIZES = [(1, 3), (2, 1), (2, 33), (4, 4), (7, 8), (41, 3), (41, 5), (5, 16)]
ORDERS = [
    (model, order)
    for model in MODELS
    for order in ((2, 3, 8) if architecture(model).has_order else [2])
]
PAIRS = [
    (model, solver)
    for model in MODELS
    for solver in SOLVERS
    if solver_class(solver).supports(architecture(model))
]
L2, PRIOR = 0.02, 0.03


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(("model", "order"), ORDERS)
def test_scores_equal_the_formula(model, order, layout):
    for n_fields, n_factors in [*SIZES, (41, 1), (41, 33), (1, 1)]:
        weights = random_weights(model, n_fields, n_factors, order)
        rows = random_rows(weights.shape, layout, 6)
        np.testing.assert_allclose(
            weights.score(rows), plain_scores(weights, rows), atol=5e-5, rtol=2e-5
        )


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("loss", ["logistic", "squared"])
@pytest.mark.parametrize(("model", "order"), ORDERS)
def test_a_step_is_adagrad_on_the_finite_difference_gradient(model, order, loss, layout):
    def adagrad(before, gradient, squares):
        step = RATE / np.sqrt(squares)
        return before * (1 - step * (L2 + PRIOR)) - step * gradient

    for n_fields, n_factors in SIZES:
        weights = random_weights(model, n_fields, n_factors, order)
        rows = random_rows(weights.shape, layout, 1, seed=4)
        score, examples = plain_scores(weights, rows), Examples(rows, np.ones(1, np.float32))
        loss_gradient = (
            loss_sums(score + 1e-5, examples, loss)[0] - loss_sums(score - 1e-5, examples, loss)[0]
        ) / 2e-5
        after, (features, _, values) = (
            trained(weights, rows, [1], loss, l2=L2, prior=PRIOR),
            tokens(rows, 0),
        )
        expected = adagrad(
            weights.linear[features],
            loss_gradient * values,
            STARTING_SQUARES[0] + (loss_gradient * values) ** 2,
        )
        np.testing.assert_allclose(after.linear[features], expected, atol=1e-5)
        for token in {0, len(features) - 1} if weights.shape.factors else ():
            gradient = loss_gradient * formulas.factor_gradient(weights, rows, 0, token)
            expected = adagrad(
                weights.factors[features[token]],
                gradient,
                STARTING_SQUARES[1] + np.mean(gradient**2),
            )
            np.testing.assert_allclose(after.factors[features[token]], expected, atol=5e-5)
        untouched = np.setdiff1d(np.arange(weights.shape.features), features)
        np.testing.assert_array_equal(after.factors[untouched], weights.factors[untouched])


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("model", MODELS)
def test_shared_weights_step_against_the_finite_difference_gradient(model, layout):
    weights = random_weights(model, 3, 4)
    rows = random_rows(weights.shape, layout, 1, seed=4)
    (features, fields, values), loss_gradient = tokens(rows, 0), plain_scores(weights, rows)[0] - 1
    moves = trained(weights, rows, [1]).shared[0] - weights.shared[0]

    def score(shared):
        return formulas.cross(
            weights, weights.factors[features].astype(float), shared, fields, values
        )

    gradient = loss_gradient * np.array(
        [formulas.difference(score, weights.shared[0], place) for place in range(len(moves))]
    )
    clear = np.abs(gradient) > 1e-5
    assert clear.any() == bool(len(moves))
    np.testing.assert_array_equal(np.sign(moves[clear]), -np.sign(gradient[clear]))
    np.testing.assert_allclose(moves[~clear], 0, atol=1e-3)


@pytest.mark.parametrize("n_factors", [3, 20])
@pytest.mark.parametrize("model", MODELS)
def test_nothing_is_left_in_the_buffers_from_one_row_to_the_next(model, n_factors):
    weights = random_weights(model, 6, n_factors)
    rows = join_rows([random_rows(weights.shape, layout, 2) for layout in LAYOUTS])
    examples = Examples(rows, (np.arange(rows.size) % 2).astype(np.float32))
    together, random = trained(weights, *examples[:2]), np.random.default_rng([0, 1])
    data = Dataset.of(examples, weights.shape.features)
    examples = data.load(data.blocks(random)[0])
    for row in random.spawn(1)[0].permutation(rows.size):
        weights = trained(weights, *examples.span(row, row + 1)[:2])
    np.testing.assert_allclose(together.factors, weights.factors, atol=1e-5)
    np.testing.assert_allclose(together.shared, weights.shared, atol=1e-5, rtol=1e-4)


@pytest.fixture(scope="module")
def table():
    """A click needs the right kind in the right spot. Neither says anything alone."""
    random = np.random.default_rng(0)
    kind, spot = random.integers(0, 3, (2, 1500))
    columns = {"kind": kind.astype(str), "spot": spot.astype(str), "tags": ["a|b", None, "b"] * 500}
    return pl.DataFrame(
        columns | {"clicked": random.random(1500) < np.where(kind == spot, 0.9, 0.1)}
    )


@pytest.fixture(scope="module", params=PAIRS, ids="-".join)
def fitted(request, table):
    model, solver = request.param
    estimator = getattr(fl, f"{architecture(model).estimator}Classifier")
    return estimator(model=model, solver=solver, epochs=30, label="clicked", threads=1).fit(table)


@pytest.mark.filterwarnings("ignore:.*worse than always")
class TestAFittedModel:
    def test_it_finds_a_cross_if_it_has_any(self, fitted, table):
        if architecture(fitted.model).has_crosses(fitted.describe()["n_factors"]):
            assert fitted.score(table, table["clicked"]) > 0.85
            top = (
                fitted.explain(top=99)
                .filter(~pl.col("cross").str.contains(r"\("))
                .row(0, named=True)
            )
            assert (top["field"], top["other_field"]) == ("kind", "spot")
            assert (top["contribution"] > 0) == (top["value"] == top["other_value"])
        else:
            assert fitted.score(table, table["clicked"]) < 0.7

    def test_it_is_saved_whole(self, fitted, table, model_file):
        fitted.save(model_file)
        loaded = fl.load(model_file)
        np.testing.assert_array_equal(loaded.predict_proba(table), fitted.predict_proba(table))
        assert (loaded.describe(), loaded.get_params()) == (fitted.describe(), fitted.get_params())
        assert loaded.embeddings().equals(fitted.embeddings())

    def test_one_row_is_scored_as_in_a_batch(self, fitted, table):
        singly = [fitted.predict_row(row) for row in table.head(9).to_dicts()]
        np.testing.assert_allclose(singly, fitted.predict_proba(table.head(9))[:, 1], atol=1e-6)

    @pytest.mark.parametrize("own", [["kind"], ["kind", "tags"], ["kind", "spot", "tags"]])
    @pytest.mark.parametrize("row", [0, 1])
    def test_a_ranking_has_the_predictions_of_the_joined_rows(self, fitted, table, own, row):
        context, candidates = table.drop(own).row(row, named=True), table.select(own).head(40)
        joined = candidates.with_columns(
            pl.lit(value).alias(name) for name, value in context.items()
        )
        ranked, expected = (
            fitted.rank(context, fitted.prepare(candidates), k=99),
            fitted.predict_proba(joined)[:, 1],
        )
        np.testing.assert_allclose(ranked["prediction"], expected[ranked["candidate"]], atol=1e-6)
        assert sorted(ranked["candidate"]) == list(range(40)) and ranked["prediction"].is_sorted(
            descending=True
        )

    @pytest.mark.parametrize("by_field", [False, True])
    def test_the_terms_of_a_row_add_up_to_its_score(self, fitted, table, by_field):
        terms = fitted.explain(table.head(30), 0, by_field=by_field)
        rows = terms.group_by("row", maintain_order=True).agg(
            pl.sum("contribution"), pl.first("score")
        )
        np.testing.assert_allclose(rows["contribution"], rows["score"], atol=1e-4)
        encoded = fitted._model.encoder.encode_rows(table.head(30).to_dicts())
        scores = np.mean([member.score(encoded) for member in fitted._model.members], axis=0)
        np.testing.assert_allclose(rows["score"], scores, atol=1e-4)

    def test_it_goes_on_training_if_its_solver_can(self, fitted, table, model_file):
        fitted.save(model_file)
        more = table.with_columns(kind=pl.lit("7"), clicked=True).head(200)
        if solver_class(fitted.solver).resumable:
            assert fl.load(model_file).partial_fit(more).predict(more).mean() > 0.9
        else:
            with pytest.raises(fl.errors.InputError, match="resumed"):
                fl.load(model_file).partial_fit(more)
