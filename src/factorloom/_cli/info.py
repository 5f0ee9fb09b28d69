"""`factorloom info`, which describes a saved model of any kind."""

from factorloom._cli.options import Json, ModelFile
from factorloom._cli.results import print_result


def info(model_file: ModelFile, as_json: Json = False) -> None:
    """Describe a saved model."""
    from factorloom._loading import model_in
    from factorloom._storage import read_versioned

    kind, contents, version = read_versioned(model_file)
    model = model_in(kind, contents, model_file)
    print_result(model.describe() | {"version": version}, as_json)
