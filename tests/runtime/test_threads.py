import pytest

from factorloom._runtime.threads import cpu_quota

V1 = "cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"


@pytest.mark.parametrize(
    ("files", "cores"),
    [
        ({"cpu.max": "150000 100000\n"}, 2),
        ({"cpu.max": "20000 100000\n"}, 1),
        ({"cpu.max": "max 100000\n"}, None),
        ({V1[0]: "400000\n", V1[1]: "100000\n"}, 4),
        ({V1[0]: "-1\n", V1[1]: "100000\n"}, None),
        ({}, None),
    ],
)
def test_a_containers_quota_in_cores(tmp_path, files, cores):
    (tmp_path / "cpu").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    assert cpu_quota(tmp_path) == cores
