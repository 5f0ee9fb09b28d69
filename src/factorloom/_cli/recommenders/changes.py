"""The commands `update` and `forget`, for either kind of recommender."""

from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any, Protocol

import typer

from factorloom._cli.flag_groups import with_flag_groups
from factorloom._cli.options import Json, ModelFile, ModelOutput, Quiet, Threads
from factorloom._cli.reading import Reading
from factorloom._cli.recommenders.flags import (
    Columns,
    check_any_output,
    named_columns,
    open_recommender,
)
from factorloom._cli.results import print_result
from factorloom._recommend.options import RecommenderKind
from factorloom._runtime.files import locked
from factorloom._runtime.inputs import InputFile
from factorloom._runtime.messages import showing

Description = dict[str, Any]  # What a recommender's `describe` returns.

ForgottenUsers = Annotated[
    list[str],
    typer.Option("--user", metavar="ID|@FILE", help="The user to remove. May be repeated."),
]


class UpdateFlags(Protocol):
    """A dataclass of the flags that say what an update of one kind brings."""

    def apply(self, model: Any, **reading: Any) -> None:
        """Update the model. `reading` is for its `update` method."""


def add_update(
    app: typer.Typer, kind: RecommenderKind, flags: type[UpdateFlags], prefix: str
) -> None:
    """Add `update`. In its result, the names of the increases begin with `prefix`."""

    @app.command(help="Add to a saved model with no refit. The output may be the model itself.")
    @with_flag_groups
    def update(
        model_file: ModelFile,
        *,
        additions: flags,  # type: ignore[valid-type]
        output: ModelOutput,
        columns: Columns = None,
        reading: Reading,
        threads: Threads = None,
        quiet: Quiet = False,
        as_json: Json = False,
    ) -> None:
        def change(model: Any) -> None:
            given: UpdateFlags = additions
            given.apply(model, columns=named_columns(columns), **asdict(reading.options))

        check_any_output(output, *vars(additions).values())
        with showing(not quiet):
            before, after = _change_model(kind, model_file, output, threads, change)
        increases = {f"{prefix}_{name}": after[name] - before[name] for name in _sizes(kind)}
        print_result(increases | _summary(kind, after, output), as_json)


def add_forget(app: typer.Typer, kind: RecommenderKind) -> None:
    @app.command(help="Remove users and all their data. The output may be the model itself.")
    @with_flag_groups
    def forget(
        model_file: ModelFile,
        *,
        users: ForgottenUsers,
        output: ModelOutput,
        reading: Reading,
        threads: Threads = None,
        quiet: Quiet = False,
        as_json: Json = False,
    ) -> None:
        files = [InputFile(text[1:]) for text in users if text.startswith("@")]
        ids = [text for text in users if not text.startswith("@")]

        def change(model: Any) -> None:
            for source in [*files, ids]:
                model.forget(source, **asdict(reading.options))

        check_any_output(output, *files)
        with showing(not quiet):
            before, after = _change_model(kind, model_file, output, threads, change)
        decreases = {f"removed_{name}": before[name] - after[name] for name in _sizes(kind)}
        print_result(decreases | _summary(kind, after, output), as_json)


def _change_model(
    kind: RecommenderKind,
    model_file: InputFile,
    output: Path,
    threads: int | None,
    change: Callable[[Any], None],
) -> tuple[Description, Description]:
    """Load, change and save a model, and return its descriptions before and after.

    The output stays locked throughout, so that the change of another writer cannot be lost.
    """
    with locked(output):
        model = open_recommender(model_file, kind.name, threads)
        before = model.describe()
        change(model)
        model.save(output)
    return before, model.describe()


def _sizes(kind: RecommenderKind) -> list[str]:
    return [kind.events, "users", f"{kind.noun}s"]


def _summary(kind: RecommenderKind, description: Description, output: Path) -> dict[str, Any]:
    names = [*_sizes(kind), "min_visitors"]
    totals = {name: description[name] for name in names if name in description}
    return totals | {"saved": str(output)}
