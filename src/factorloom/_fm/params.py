"""What a user can ask of a click fit.

The command's flags, the estimators' arguments, Spark's params, the saved metadata and the reference
page are all generated from these tables. To add an option, add a field here and use it.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from factorloom._fm.registry import MODELS, SOLVERS
from factorloom._runtime.parameters import COMMAND, LOCAL, PYTHON, SPARK, ParameterTable, parameter
from factorloom._runtime.run import RUNNING, Run
from factorloom._runtime.wording import Message
from factorloom.errors import InputError

MAX_FACTORS = 1024
MAX_ORDER = 8
TRIALS = 30  # the default for `trials`
AUTO = "auto"
AUTO_SECONDS = 30  # the default `time_budget` of auto
TRAINING = "Training"  # a panel of the command's help
COUNT_TASKS = ("poisson", "tweedie")  # Each is named after its loss.
_CHOSEN = "chosen from the data"

# One kind of parameter for each panel of the command's help.
_column = partial(parameter, metavar="COLUMN", panel="Columns")
_columns = partial(parameter, (), metavar="A,B", panel="Columns")
_vocabulary = partial(parameter, None, metavar="N", panel="Vocabulary")
_model = partial(parameter, panel="Model")
_training = partial(parameter, panel=TRAINING)


@dataclass(frozen=True)
class ClickColumns(ParameterTable):
    """The role of each column, and the limits on the vocabulary.

    A column that is not named here gets its role from its values.
    """

    label: str | None = _column(
        None, "The label.", unset="the column named like one; with no header, the first"
    )
    task: str = _column(
        "classification",
        "What to predict.",
        metavar="NAME",
        choices=("classification", "regression", *COUNT_TASKS),
        routes=[COMMAND],
    )
    loss: str | None = _column(
        None,
        "A regressor's loss.",
        choices=("squared", *COUNT_TASKS),
        unset="squared",
        routes=[PYTHON, SPARK],
    )
    positive: Any = _column(
        None, "The positive one of two classes.", metavar="VALUE", unset="the greater, yes or true"
    )
    categorical: Sequence[str] = _columns("Treat these as categories.")
    numeric: Sequence[str] = _columns("Treat these as quantities.")
    dates: Sequence[str] = _columns("Treat these as dates.")
    text: Sequence[str] = _columns("Treat these as free text, which gives words.")
    vectors: Sequence[str] = _columns("Treat these as vectors of numbers.")
    multi: Mapping[str, str] = _column(
        {}, "A multi-valued column and its separator.", metavar="COLUMN='|'"
    )
    ignore: Sequence[str] = _columns("Leave these out.")
    weight: str | None = _column(None, "Row weights.")
    impressions: str | None = _column(
        None, "How often each row was shown; the label then counts clicks."
    )
    group: str | None = _column(
        None, "Rank the rows of each query by their class or grade (qid in libsvm).", routes=LOCAL
    )
    offset: str | None = _column(
        None, "Add this column to the score, in training and in prediction.", routes=LOCAL
    )
    exposure: str | None = _column(
        None, "For poisson and tweedie, what each row's mean is proportional to, such as its years."
    )
    holdout: str | None = _training(
        None,
        "Which rows to hold out: random, last, or a column of times.",
        "HOW",
        unset="the latest if the rows are in order of time, and otherwise random",
        routes=LOCAL,
    )
    bins: int | None = _vocabulary(
        "Cut each column of numbers into at most this many bins.", within=(2, 1024), unset=_CHOSEN
    )
    min_count: int | None = _vocabulary(
        "Pool the values seen fewer times.", within=(1, 2**31), unset=_CHOSEN
    )
    max_features: int | None = _vocabulary(
        "Keep only this many values: the most frequent, and of late.", within=(1, 2**31)
    )
    hash_buckets: int | None = _vocabulary(
        "Hash each category column into this many features.", within=(1, 2**30)
    )
    fields: Any = _column(
        None, "The field of each column of a SciPy matrix, which FFM needs.", routes=[PYTHON]
    )

    # For the library's own use:
    classes: Sequence[Any] = ()  # if they are known in advance; of two, the positive one is last
    needs_classes: bool = False  # A classifier cannot turn into a model of grades.

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.loss and self.task == "classification":
            raise InputError(f"the loss {self.loss!r} is for a regressor")
        if self.loss in COUNT_TASKS:
            object.__setattr__(self, "task", self.loss)
        if self.task != "classification" and (self.impressions or self.positive is not None):
            raise InputError(
                Message(
                    "`impressions` and `positive` are for classification, not {task}",
                    task=self.task,
                )
            )
        if self.task in COUNT_TASKS and self.group:
            raise InputError(
                Message("`group` has a loss of its own, so not {task}", task=self.task)
            )
        if self.exposure and self.task not in COUNT_TASKS:
            raise InputError(Message("`exposure` goes with the poisson and tweedie losses"))
        if self.exposure and self.offset:
            raise InputError(Message("give `exposure` or `offset`, and not both"))
        if not all(isinstance(separator, str) and separator for separator in self.multi.values()):
            raise InputError(
                Message("each multi-valued column needs a separator, as in `multi={'genres': '|'}`")
            )

    @property
    def features(self) -> list[str]:
        """The columns that were given a role as features."""
        lists = (self.categorical, self.numeric, self.dates, self.text, self.vectors, self.multi)
        return [name for names in lists for name in names]

    @property
    def needs(self) -> list[str]:
        """The column names by which a file's header can be found."""
        return [self.label] if self.label else []


@dataclass(frozen=True)
class TrainingSettings(ParameterTable):
    """The model, and how it is trained. A setting that is None is chosen automatically."""

    n_factors: int | None = _model(
        None,
        "The length of each factor vector.",
        "K",
        flag="--factors",
        within=(0, MAX_FACTORS),
        unset=_CHOSEN,
    )
    model: str | None = _model(
        None,
        "The model.",
        "NAME",
        choices=(AUTO, *MODELS),
        unset="auto; with any setting of a model, ffm, or fm without fields",
    )
    order: int = _model(3, "The highest order of cross in hofm.", "N", within=(2, MAX_ORDER))
    solver: str = _training(SOLVERS[0], "How to train.", "NAME", choices=SOLVERS, routes=LOCAL)
    epochs: int | None = _training(
        None, "The most passes over the data.", "N", within=(1, 10**6), unset=_CHOSEN
    )
    early_stop: bool = _training(
        True, "Stop when the validation loss stops falling, at the best epoch."
    )
    learning_rate: float | None = _training(
        None, "AdaGrad's step.", "X", within=(1e-9, 1e9), unset=_CHOSEN
    )
    l2: float | None = _training(
        None, "The penalty for each use of a feature.", "X", within=(0, 1e9), unset=_CHOSEN
    )
    l1: float | None = _training(
        None,
        "For ftrl, the penalty that makes linear weights 0.",
        "X",
        within=(0.0, 1e9),
        unset=_CHOSEN,
        routes=LOCAL,
    )
    negative_rate: float = _training(
        1.0,
        "Train on this share of the negatives, and correct for it.",
        "X",
        within=(1e-6, 1),
        routes=LOCAL,
    )
    sampled_rate: float | None = _training(
        None,
        "The share of the negatives that the log has kept.",
        "X",
        within=(1e-6, 1),
        unset="1, or the resumed model's",
        routes=LOCAL,
    )
    half_life: int | None = _training(
        None,
        "In continued training, older rows count half after this many.",
        "ROWS",
        within=(1, 10**15),
        routes=LOCAL,
    )
    strict: bool = _training(
        False,
        "Also refuse an update that does no better on `valid`, and a bad batch in partial_fit.",
        routes=LOCAL,
    )
    deterministic: bool = _training(
        False,
        "Give the same model, bit for bit, at any number of threads. Epochs are slower.",
        routes=LOCAL,
    )
    tune: bool = _training(
        False, "Search the settings not given, on validation data.", routes=LOCAL
    )
    trials: int | None = _training(
        None,
        "The most fits that `tune` tries.",
        "N",
        within=(1, 10**6),
        unset=str(TRIALS),
        routes=LOCAL,
    )
    time_budget: float | None = _training(
        None,
        "auto, or else `tune`, starts no fit after this time.",
        "SECONDS",
        within=(1e-9, 1e9),
        unset=f"{AUTO_SECONDS} for auto",
        routes=LOCAL,
    )

    # For the library's own use:
    prior: float | None = None  # the penalty on rare features
    strength: float | None = None  # a multiplier of the cross term's default scale
    weight_unit: float | None = None  # the row weight that counted as 1 in earlier training
    averaged: bool = False  # AdaGrad gives a running mean of the weights.

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.trials and not self.tune:
            raise InputError(Message("`trials` goes with `tune`"))
        if self.deterministic and self.tune and self.time_budget:
            raise InputError(
                Message(
                    "a search that ends by the clock cannot be `deterministic`; "
                    "give `trials`, not `time_budget`"
                )
            )


@dataclass(frozen=True)
class Sharding(ParameterTable):
    """The parameters that only a fit on Spark takes."""

    partitions: int | None = parameter(
        None,
        "On Spark, how many shards learn side by side.",
        "N",
        panel=RUNNING,
        within=(1, 100_000),
        unset=_CHOSEN,
        routes=[COMMAND, SPARK],
    )
    valid: str | None = parameter(
        None, "A boolean column that is true in the rows to validate on.", routes=[SPARK]
    )


def check_sampling(settings: TrainingSettings, is_binary: bool) -> None:
    """Refuse a rate of sampled negatives for a task that has no negatives."""
    is_sampled = settings.sampled_rate is not None and settings.sampled_rate < 1
    if is_sampled and not is_binary:
        raise InputError(Message("`sampled_rate` is for classification with two classes"))


# The parameters that take a list of columns.
COLUMN_LISTS = [entry.name for entry in ClickColumns.entries() if entry.default == ()]
TABLES = TrainingSettings, ClickColumns, Run, Sharding
