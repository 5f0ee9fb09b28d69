import pytest

import factorloom as fl

pytestmark = pytest.mark.slow

FLOORS = {
    ("movielens_small", "warm"): 0.112,
    ("movielens_small", "cold"): 0.108,
    ("citeulike_a", "warm"): 0.288,
    ("citeulike_a", "cold"): 0.320,
}


@pytest.mark.parametrize(("name", "kind"), FLOORS)
def test_the_default_keeps_its_ndcg(real_data, name, kind):
    folder = real_data / "items" / name / kind
    model = fl.ItemRecommender(threads=1)
    model.fit(folder / "train.csv.gz", items=folder.parent / "items.csv.gz")
    allow = folder / "new_items.txt" if kind == "cold" else None
    figures = fl.evaluation.evaluate(model, folder / "test.csv.gz", allow=allow).to_dict()
    assert figures["ndcg@10"] >= FLOORS[name, kind]
