import pytest

from factorloom._runtime.memory import cgroup_memory_limits


@pytest.mark.parametrize(
    ("groups", "files", "limits"),
    [
        ("0::/", {"memory.max": "500"}, [500]),
        ("0::/", {"memory.max": "max"}, []),
        (
            "0::/jobs/fit",
            {"jobs/fit/memory.max": "max", "jobs/memory.max": "500", "other/memory.max": "9"},
            [500],
        ),
        ("5:cpu:/\n4:memory:/docker/abc", {"memory/memory.limit_in_bytes": "500"}, [500]),
        ("4:memory:/jobs/fit\n0::/", {"memory/jobs/fit/memory.limit_in_bytes": "500"}, [500]),
        ("", {}, []),
    ],
)
def test_the_memory_limit_of_a_container_or_a_job(tmp_path, groups, files, limits):
    texts = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    texts["proc/self/cgroup"] = groups
    for name, text in texts.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert cgroup_memory_limits(tmp_path) == limits
