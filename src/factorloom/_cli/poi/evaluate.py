"""`factorloom poi evaluate`."""

from typing import Annotated

from factorloom._cli.flag_groups import with_flag_groups
from factorloom._cli.options import Json, ModelFile, Quiet, Seed, Threads, input_argument
from factorloom._cli.poi.options import Columns, named_columns, open_recommender
from factorloom._cli.reading import Reading
from factorloom._cli.results import print_result
from factorloom._runtime.messages import showing
from factorloom._runtime.pipes import InputFile


@with_flag_groups
def evaluate(
    model: ModelFile,
    test: Annotated[InputFile, input_argument("TEST", "Held-out rows: user, place, and hour or time.")],
    columns: Columns = None,
    *,
    reading: Reading,
    seed: Seed = 0,
    threads: Threads = None,
    quiet: Quiet = False,
    as_json: Json = False,
) -> None:
    """Score a saved model on the places that its users went on to visit."""
    from factorloom._evaluation.place_scores import CUTOFFS, MAIN, MEASURES, Averager, score_model
    from factorloom._evaluation.place_splits import read_hold_out

    with showing(not quiet):
        recommender, options = open_recommender(model, threads), reading.options
        held_out, rows = read_hold_out(recommender._model.visits, test, named_columns(columns), options)
        figures = Averager([held_out], seed).summary([score_model(held_out, recommender._model, threads)])
    if not as_json:
        table = [{"k": k} | {name: figures[f"{name}@{k}"] for name in MEASURES} for k in CUTOFFS]
        figures = {f"{MAIN} 95% interval": "{:.4f} to {:.4f}".format(*figures["intervals"][MAIN]), "measures": table}
    print_result({"model": recommender._name, **rows, "queries": len(held_out), **figures}, as_json)
