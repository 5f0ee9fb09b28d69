"""`factorloom items compare`."""

from dataclasses import asdict, dataclass
from typing import Annotated, Any

from factorloom._cli.flag_groups import with_flag_groups
from factorloom._cli.items.options import Items, Users
from factorloom._cli.options import (
    check_report,
    rows_argument,
    split_names,
)
from factorloom._cli.reading import Reading
from factorloom._cli.recommenders.compare import ComparisonFlags, ExperimentFlags
from factorloom._items.params import ItemRoles, ItemSettings
from factorloom._runtime.inputs import InputFile
from factorloom._runtime.parameters import parameter


@dataclass(frozen=True)
class ComparedSettings(ItemSettings):
    """The settings of `items fit`, with --split choosing the test."""

    split: str | None = parameter(
        None,
        "Hold out the latest events, or some of each user's items; or predict each of the latest "
        "from what came before it.",
        "KIND",
        choices=("future", "next", "random"),
        unset="future, or random without times",
    )


@with_flag_groups
def compare(
    events: Annotated[InputFile, rows_argument("EVENTS...", "A user and an item in each row.")],
    items: Items = None,
    users: Users = None,
    *,
    comparison: ComparisonFlags,
    experiment: ExperimentFlags,
    roles: ItemRoles,
    settings: ComparedSettings,
    reading: Reading,
) -> None:
    """Fit and test an item model beside popular, trending, frequent, covisit and ease."""
    from factorloom import evaluation

    check_report(experiment.report, events, items, users, experiment.test)
    result = evaluation.compare(
        events,
        _lineup(split_names(comparison.models), settings),
        job="items",
        split=settings.split,
        items=items,
        users=users,
        **comparison.arguments(),
        **experiment.arguments(reading, dict(roles.columns)),
        **roles.changed(),
        **asdict(reading.options),
    )
    experiment.show(result, events.name)


def _lineup(names: list[str], settings: ComparedSettings) -> list[Any]:
    """The named models, with the settings given to each that is not a baseline.

    If none of them would take the settings, the model that those describe is added.
    """
    from factorloom._items.recommender import ItemRecommender
    from factorloom.evaluation._items.baselines import BASELINES
    from factorloom.evaluation._items.models import RECOMMENDER_NAMES

    params = {name: value for name, value in settings.changed().items() if name != "split"}
    models: list[Any] = [
        ItemRecommender(**params | {"model": name}) if name in RECOMMENDER_NAMES else name
        for name in map(str.lower, names or BASELINES)
    ]
    has_only_baselines = all(isinstance(model, str) for model in models)
    if has_only_baselines and (params or not names):
        models.insert(0, ItemRecommender(**params))
    return models
