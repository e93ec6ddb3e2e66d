import json
from dataclasses import replace
from pathlib import Path

import pytest
from pytest import approx

from tests.evaluation.samples import make_run
from tonewise import UsageError
from tonewise.evaluation.comparison import apply_holm_correction, compare


def test_groups_seeds_and_names_systems_by_settings():
    runs = {
        f"{layers}-{seed}": make_run(accuracy, draw=seed, seed=seed, settings={"layers": layers, "epochs": 9})
        for layers, accuracy in [(2, 0.5), (4, 0.9)]
        for seed in range(3)
    }
    comparison = compare(runs)
    assert [(system.name, len(system.runs)) for system in comparison.systems] == [
        ("default layers=4", 3),
        ("default layers=2", 3),
    ]
    (test,) = comparison.tests
    assert test.difference == approx(
        sum(runs[f"4-{seed}"].ua - runs[f"2-{seed}"].ua for seed in range(3)) / 3
    )
    assert 0 < test.interval[0] < test.difference < test.interval[1]
    assert test.p == approx(2 / 2**8)  # All eight speakers agree.


def test_two_speakers_are_not_significant_regardless_of_clip_count():
    runs = {
        name: make_run(accuracy, speaker_count=2, take_count=100) for name, accuracy in [("a", 1), ("b", 0.5)]
    }
    comparison = compare(runs)
    assert comparison.tests[0].p == approx(0.5)
    assert "no corrected p can be below 0.5" in comparison.notes[0]

    for run in runs.values():
        run.predictions[:] = [replace(clip, speaker=None) for clip in run.predictions]
    comparison = compare(runs)
    assert (comparison.unit, comparison.units) == ("clip", 600)
    assert comparison.tests[0].p < 0.001
    assert "optimistic" in comparison.notes[0]


def test_pairs_clips_across_root_directories_and_orders():
    moved = make_run(root="/elsewhere/copy")
    moved.predictions.reverse()
    comparison = compare({"a.json": make_run(), "b.json": moved})
    assert [system.name for system in comparison.systems] == ["default (a.json)", "default (b.json)"]
    assert (comparison.tests[0].interval, comparison.tests[0].p) == ([0, 0], 1)


def test_holm_correction():
    assert apply_holm_correction([0.01, 0.04, 0.03, 0.005, 0.9]) == approx([0.04, 0.09, 0.09, 0.025, 0.9])
    assert apply_holm_correction([0.6, 0.7]) == [1, 1]


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"take_count": 5}, "same clips"),
        ({"labels": ["angry", "happy", "calm"]}, "same classes"),
        ({"fold_count": 4}, "same folds"),
    ],
)
def test_rejects_different_clips_or_folds(overrides, message):
    with pytest.raises(UsageError, match=message):
        compare({"a": make_run(), "b": make_run(recipe="other", **overrides)})


def test_requires_same_set_of_random_partitions():
    runs = {
        f"{name}{seed}": make_run(recipe=name, seed=seed, fold_count=seed) for name in "ab" for seed in (2, 3)
    }
    assert len(compare(runs).tests) == 1
    del runs["b3"]
    with pytest.raises(UsageError, match="same seeds"):
        compare(runs)


def test_command_marks_speaker_dependence_and_skips_invalid_file(run):
    make_run(0.9, recipe="leaky", speaker_independent=False).save("a.json")
    make_run(0.6, recipe="independent").save("b.json")
    Path("c.json").write_text("{}")
    result = run("compare a.json b.json c.json --json out.json --report out.html")
    assert result.status == 1
    assert "c.json: not a saved run" in result.stderr_lines[0]
    for text in (result.stdout, Path("out.html").read_text(encoding="utf-8")):
        assert "leaky †" in text
        assert "† Not speaker independent" in text
    record = json.loads(Path("out.json").read_text())
    assert [system["speaker_independent"] for system in record["systems"]] == [False, True]
    assert record["speaker_independent"] is record["tests"][0]["speaker_independent"] is False


def test_command_accepts_single_run_and_never_overwrites_it(run):
    make_run().save("a.json")
    before = Path("a.json").read_bytes()
    assert run("compare a.json").status == 0
    assert run("compare a.json --json a.json").status == 2
    assert Path("a.json").read_bytes() == before
