import pytest

from tonewise import InputError
from tonewise.runtime.utils.parallel import get_cpu_quota, map_in_threads


@pytest.mark.parametrize(
    ("cgroup_files", "expected"),
    [
        ({"cpu.max": "50000 100000"}, 1),
        ({"cpu.max": "max 100000"}, 64),
        ({"cpu/cpu.cfs_quota_us": "100000", "cpu/cpu.cfs_period_us": "100000"}, 1),
        ({"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 64),
    ],
)
def test_cpu_quota_respects_cgroup_limit(tmp_path, monkeypatch, cgroup_files, expected):
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(64), raising=False)
    (tmp_path / "cpu").mkdir()
    for name, text in cgroup_files.items():
        (tmp_path / name).write_text(text)
    assert get_cpu_quota(tmp_path) == expected


def test_map_yields_results_before_input_error():
    def generate_items():
        yield from range(5)
        raise InputError("corrupt")

    results = []
    with pytest.raises(InputError):
        results.extend(map_in_threads(lambda item: item * 2, generate_items(), 3))
    assert results == [0, 2, 4, 6, 8]
