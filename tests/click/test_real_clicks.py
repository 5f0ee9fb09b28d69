import pytest

RATINGS = ("--task", "regression", "--categorical", "user,movie", "--multi", "genres=|")


@pytest.mark.parametrize(
    ("name", "flags", "most"),
    [
        ("criteo_10k", (), 0.4410),
        ("avazu_30k", (), 0.4370),
        ("adult", (), 0.2880),
        ("visits_nyc", (), 0.3300),
        ("movielens_small", RATINGS, 0.8630),
    ],
)
def test_default_settings_are_accurate(cli, real_data, model_file, name, flags, most):
    folder = real_data / "click" / name
    cli("click", "fit", folder / "train.csv.gz", "--valid", folder / "valid.csv.gz", "-o", model_file, *flags)
    scores = cli("click", "evaluate", model_file, folder / "test.csv.gz", "--json").json
    assert scores["rmse" if flags else "log_loss"] <= most


@pytest.mark.parametrize(
    ("train", "test", "model", "least_auc"),
    [
        ("agaricus_train.libsvm.gz", "agaricus_test.libsvm.gz", "fm", 0.999),
        ("criteo_small_train.ffm.gz", "criteo_small_train.ffm.gz", "ffm", 0.7),
        ("multivalued.ffm.gz", "multivalued.ffm.gz", "ffm", 0.6),
    ],
)
def test_real_sparse_text_is_learnt(cli, real_data, model_file, train, test, model, least_auc):
    folder = real_data / "click" / "sparse_text"
    assert cli("click", "fit", folder / train, "-o", model_file, "--json").json["model"] == model
    assert cli("click", "evaluate", model_file, folder / test, "--json").json["auc"] > least_auc
