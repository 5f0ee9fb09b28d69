import pytest

from factorloom._simulate.clicks import simulate_ads


@pytest.fixture(scope="session")
def ads():
    """Simulated training and test rows."""
    return simulate_ads(6000), simulate_ads(1500, seed=1)


@pytest.fixture
def write(tmp_path):
    def write_text(name, text):
        (tmp_path / name).write_bytes(text.encode())
        return tmp_path / name

    return write_text


@pytest.fixture
def model_file(tmp_path):
    return tmp_path / "model.safetensors"


@pytest.fixture(scope="session")
def ad_files(ads, tmp_path_factory):
    paths = [tmp_path_factory.mktemp("ads") / "train.csv"]
    paths.append(paths[0].with_name("test.csv"))
    for table, path in zip(ads, paths, strict=True):
        table.write_csv(path)
    return paths
