"""Rules of the source that import-linter cannot check."""

import ast
import inspect
from collections import Counter
from importlib import import_module
from pathlib import Path

import pytest

import factorloom
from factorloom._fm.registry import MODELS

SOURCE = Path(factorloom.__file__).parent
TREES = {
    path.relative_to(SOURCE).as_posix(): ast.parse(path.read_text())
    for path in SOURCE.rglob("*.py")
}


def test_no_two_classes_share_a_name():
    names = Counter(
        node.name for tree in TREES.values() for node in tree.body if isinstance(node, ast.ClassDef)
    )
    on_spark_too = {"FMClassifier", "FMRegressor", "FFMClassifier", "FFMRegressor"}
    assert {name for name, count in names.items() if count > 1} == on_spark_too


def test_no_code_asks_whether_a_click_model_has_some_name():
    names = set(MODELS) - {"linear"}
    comparisons = [
        (file, node)
        for file, tree in TREES.items()
        for node in ast.walk(tree)
        if isinstance(node, ast.Compare)
    ]
    asking = {
        file
        for file, node in comparisons
        for part in ast.walk(node)
        if isinstance(part, ast.Constant) and part.value in names
    }
    assert {file for file in asking if not file.startswith("_poi")} == set()


@pytest.mark.parametrize(
    "name", ["factorloom", "factorloom.errors", "factorloom.tensor", "factorloom.evaluation"]
)
def test_public_classes_report_a_public_module(name):
    module = import_module(name)
    classes = filter(inspect.isclass, (getattr(module, public) for public in module.__all__))
    assert [cls for cls in classes if "._" in cls.__module__] == []
