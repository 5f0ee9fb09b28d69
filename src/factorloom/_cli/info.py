"""`factorloom info`."""

from factorloom._cli.options import Json, ModelFile
from factorloom._cli.results import print_result


def info(model_file: ModelFile, as_json: Json = False) -> None:
    """Describe a saved model."""
    from factorloom._loading import open_model

    print_result(open_model(model_file).describe(), as_json)
