import numpy as np
import pytest
import safetensors.numpy

from factorloom._runtime.files import atomic_write
from factorloom._storage import (
    Contents,
    model_file,
    pack_texts,
    read_model,
    unpack_texts,
    write_model,
)
from factorloom.errors import ModelFileError


@pytest.fixture
def saved(tmp_path):
    contents = Contents(
        {"rank": np.int64(3)}, {"strided": np.arange(12, dtype=np.float32).reshape(3, 4)[:, :2]}
    )
    contents.add(
        "ids",
        Contents({"n": 2}, {"texts": pack_texts(["0007", "東京", None]), "none": np.zeros((0, 3))}),
    )
    write_model(tmp_path / "m.safetensors", "test", contents)
    return tmp_path / "m.safetensors"


def test_contents_come_back(saved):
    kind, contents = read_model(saved)
    assert (kind, contents.meta["rank"]) == ("test", 3)
    assert contents.array("strided", np.float32, 3, None).tolist() == [[0, 1], [4, 5], [8, 9]]
    assert unpack_texts(contents.part("ids").arrays["texts"]) == ["0007", "東京", None]
    with pytest.raises(ValueError, match="shape"):
        contents.array("strided", np.float32, 2, 2)


def test_the_safetensors_library_reads_it(saved):
    assert safetensors.numpy.load_file(saved)["strided"].tolist() == [[0, 1], [4, 5], [8, 9]]


def test_every_altered_byte_and_every_truncation_is_refused(saved):
    whole = saved.read_bytes()
    for position in range(len(whole)):
        for damaged in (
            whole[:position],
            whole[:position] + bytes([whole[position] ^ 1]) + whole[position + 1 :],
        ):
            saved.write_bytes(damaged)
            with pytest.raises(ModelFileError, match=saved.name):
                read_model(saved)


def test_a_newer_format_is_refused(saved, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(model_file, "FORMAT_VERSION", 99)
        write_model(saved, "test", Contents())
    with pytest.raises(ModelFileError, match="format 99, newer"):
        read_model(saved)


def test_a_failed_write_leaves_the_old_file(saved):
    before = saved.read_bytes()
    with pytest.raises(KeyboardInterrupt), atomic_write(saved) as file:
        file.write(b"half")
        raise KeyboardInterrupt
    assert saved.read_bytes() == before
    assert list(saved.parent.iterdir()) == [saved]
