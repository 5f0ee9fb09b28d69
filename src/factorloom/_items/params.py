"""What a user can ask of an item fit. The flags, the arguments and the reference page are made from these tables."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from factorloom._runtime.parameters import ParameterTable, parameter
from factorloom.errors import InputError

ROLES = ("user", "item", "time", "weight", "rating", "name")
PARTS = {"auto": {"machine", "links"}, "fm": {"machine"}, "ease": {"links"}}
SETTINGS_OF = {
    ("machine",): ("n_factors", "epochs", "l2", "learning_rate", "id_dropout"),
    ("links",): ("ease_l2", "feature_weight", "neighbours", "link_power", "damping", "half_life"),
    ("machine", "links"): ("gain", "cold_gain"),
    (): ("cold_offset",),
}

_column, _model, _training = (
    partial(parameter, panel=panel) for panel in ("Columns", "Model", "Training")
)
_chosen = partial(_model, None, unset="chosen on a hold-out")


@dataclass(frozen=True)
class ItemRoles(ParameterTable):
    """What the columns are for. Every other column of the item and user tables is a feature."""

    columns: Mapping[str, str] = _column(
        {},
        f"The column for a role: {', '.join(ROLES)}. No name turns the role off.",
        "ROLE=NAME",
        flag="--column",
    )
    context: Sequence[str] = _column(
        (), "Columns of the events that a query gives too, such as the device.", "A,B"
    )
    multi: Mapping[str, str] = _column({}, "A multi-valued column and its separator.", "COLUMN='|'")
    categorical: Sequence[str] = _column((), "Treat these as categories.", "A,B")
    ignore: Sequence[str] = _column((), "Leave these columns out of the features.", "A,B")
    min_rating: float | None = _column(
        None,
        "Events rated lower count as seen, not liked.",
        "X",
        within=(-1e9, 1e9),
        unset="from the scale",
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("context", "categorical", "ignore"):
            names = getattr(self, name)
            object.__setattr__(
                self,
                name,
                tuple(map(str, names)) if isinstance(names, list | tuple) else (str(names),),
            )
        if not isinstance(self.columns, Mapping) or not self.columns.keys() <= set(ROLES):
            raise InputError(
                f"`columns` names a column for each role, and the roles are {', '.join(ROLES)}"
            )
        columns = {
            role: "" if name is None else str(name).strip() for role, name in self.columns.items()
        }
        object.__setattr__(self, "columns", columns)
        if not isinstance(self.multi, Mapping) or not all(
            isinstance(mark, str) and mark for mark in self.multi.values()
        ):
            raise InputError(
                "each multi-valued column needs a separator, as in `multi={'genres': '|'}`"
            )


@dataclass(frozen=True)
class ItemSettings(ParameterTable):
    """The model, and how it is trained. None always means: choose for me."""

    model: str = _model(
        "auto", "The FM joined with EASE, or one alone.", "NAME", choices=tuple(PARTS)
    )
    n_factors: int | None = _chosen(
        "The length of the FM's vectors.", "K", flag="--factors", within=(1, 1024)
    )
    epochs: int | None = _chosen("The FM's passes over the events.", "N", within=(1, 10**4))
    l2: float | None = _chosen("The FM's penalty for each use of a feature.", "X", within=(0, 1e6))
    learning_rate: float = _model(0.1, "AdaGrad's step.", "X", within=(1e-6, 10))
    id_dropout: float = _model(
        0.3, "How often training hides the id of an item with features.", "X", within=(0, 1.0)
    )
    ease_l2: float | None = _chosen("EASE's penalty.", "X", within=(0.01, 1e9))
    feature_weight: float | None = _chosen(
        "What features count for in EASE, beside events.", "X", within=(0, 1e3)
    )
    neighbours: int | None = _chosen(
        "The most items that EASE links to each item.", "N", within=(1, 1000)
    )
    split: str | None = _training(
        None,
        "The use to fit for.",
        "KIND",
        choices=("future", "random"),
        unset="future, or random without times",
    )
    tune: bool = _training(True, "Choose the settings that are not given on a hold-out.")
    time_budget: float | None = _training(
        None,
        "Stop learning after about this long, by the clock.",
        "SECONDS",
        within=(0.01, 1e9),
        unset="no limit",
    )
