# Generated from the tables in _fm/params.py by `python -m tests.click.estimators.stub`.

from collections.abc import Mapping, Sequence
from typing import Any

from numpy.random import RandomState
from sklearn.base import BaseEstimator

from factorloom._runtime.parameters import Entry

ENTRIES: list[Entry]
PARAMETER_NAMES: list[str]
DOCUMENTATION: str

class ClickParameters(BaseEstimator):
    def __init__(
        self,
        n_factors: int | None = None,
        *,
        model: str | None = None,
        order: int = 3,
        solver: str = "adagrad",
        epochs: int | None = None,
        early_stop: bool = True,
        learning_rate: float | None = None,
        l2: float | None = None,
        l1: float | None = None,
        negative_rate: float = 1.0,
        sampled_rate: float | None = None,
        half_life: int | None = None,
        strict: bool = False,
        deterministic: bool = False,
        tune: bool = False,
        trials: int | None = None,
        time_budget: float | None = None,
        label: str | None = None,
        loss: str | None = None,
        positive: Any = None,
        categorical: Sequence[str | int] | str | int | None = None,
        numeric: Sequence[str | int] | str | int | None = None,
        dates: Sequence[str | int] | str | int | None = None,
        text: Sequence[str | int] | str | int | None = None,
        vectors: Sequence[str | int] | str | int | None = None,
        multi: Mapping[Any, str] | None = None,
        ignore: Sequence[str | int] | str | int | None = None,
        weight: str | None = None,
        impressions: str | None = None,
        group: str | None = None,
        offset: str | None = None,
        exposure: str | None = None,
        holdout: str | None = None,
        bins: int | None = None,
        min_count: int | None = None,
        max_features: int | None = None,
        hash_buckets: int | None = None,
        fields: Any = None,
        random_state: int | RandomState | None = 0,
        threads: int | None = None,
        verbose: bool = False,
    ) -> None:
        """
        Parameters
        ----------
        n_factors
            The length of each factor vector. By default, chosen from the data.
        model
            The model. One of auto, ffm, fm, fwfm, fmfm, hofm, poly2, linear. By default, auto;
            with any setting of a model, ffm, or fm without fields.
        order
            The highest order of cross in hofm.
        solver
            How to train. One of adagrad, gibbs, ftrl.
        epochs
            The most passes over the data. By default, chosen from the data.
        early_stop
            Stop when the validation loss stops falling, at the best epoch.
        learning_rate
            AdaGrad's step. By default, chosen from the data.
        l2
            The penalty for each use of a feature. By default, chosen from the data.
        l1
            For ftrl, the penalty that makes linear weights 0. By default, chosen from the data.
        negative_rate
            Train on this share of the negatives, and correct for it.
        sampled_rate
            The share of the negatives that the log has kept. By default, 1, or the resumed
            model's.
        half_life
            In continued training, older rows count half after this many.
        strict
            Also refuse an update that does no better on `valid`, and a bad batch in
            partial_fit.
        deterministic
            Give the same model, bit for bit, at any number of threads. Epochs are slower.
        tune
            Search the settings not given, on validation data.
        trials
            The most fits that `tune` tries. By default, 30.
        time_budget
            auto, or else `tune`, starts no fit after this time. By default, 30 for auto.
        label
            The label. By default, the column named like one; with no header, the first.
        loss
            A regressor's loss. One of squared, poisson, tweedie. By default, squared.
        positive
            The positive one of two classes. By default, the greater, yes or true.
        categorical
            Treat these as categories.
        numeric
            Treat these as quantities.
        dates
            Treat these as dates.
        text
            Treat these as free text, which gives words.
        vectors
            Treat these as vectors of numbers.
        multi
            A multi-valued column and its separator.
        ignore
            Leave these out.
        weight
            Row weights.
        impressions
            How often each row was shown; the label then counts clicks.
        group
            Rank the rows of each query by their class or grade (qid in libsvm).
        offset
            Add this column to the score, in training and in prediction.
        exposure
            For poisson and tweedie, what each row's mean is proportional to, such as its years.
        holdout
            Which rows to hold out: random, last, or a column of times. By default, the latest
            if the rows are in order of time, and otherwise random.
        bins
            Cut each column of numbers into at most this many bins. By default, chosen from the
            data.
        min_count
            Pool the values seen fewer times. By default, chosen from the data.
        max_features
            Keep only this many values: the most frequent, and of late.
        hash_buckets
            Hash each category column into this many features.
        fields
            The field of each column of a SciPy matrix, which FFM needs.
        random_state
            The random seed.
        threads
            Threads to use. With 1, a seed gives the same model every time. By default, all
            cores.
        verbose
            Show notices and progress on standard error.
        """
