import csv
import shutil
from collections import Counter

import pytest

LABELS = ("angry", "happy", "neutral", "sad")


def copy_subset(source_directory, output_directory, select_rows):
    with (source_directory / "manifest.csv").open(encoding="utf-8", newline="") as file:
        rows = select_rows(list(csv.DictReader(file)))
    for row in rows:
        (output_directory / row["path"]).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source_directory / row["path"], output_directory / row["path"])
    with (output_directory / "manifest.csv").open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)


def select_speakers(rows, speaker_count):
    """Per split, keep `speaker_count` speakers, with five neutral clips and one of each other class."""
    selected, clip_counts = [], Counter()
    for split in dict.fromkeys(row.get("split") for row in rows):
        split_rows = [row for row in rows if row.get("split") == split and row["emotion"] in LABELS]
        speakers = sorted({row["speaker"] for row in split_rows})[:speaker_count]
        for row in (row for row in split_rows if row["speaker"] in speakers):
            clip_counts[row["speaker"], row["emotion"]] += 1
            if clip_counts[row["speaker"], row["emotion"]] <= (5 if row["emotion"] == "neutral" else 1):
                selected.append(row)
    return selected


def select_first_files(rows, splits):
    paths = [next(row["path"] for row in rows if row["split"] == split) for split in splits]
    return [row for row in rows if row["path"] in paths]


@pytest.fixture(autouse=True)
def isolated_training(tmp_path, monkeypatch):
    """Use an empty feature cache, and one torch thread, because torch's threads spin on a busy machine."""
    monkeypatch.setattr("tonewise.training.trainer.get_cpu_quota", lambda: 1)
    monkeypatch.setattr("tonewise.training.feature_cache.get_cache_directory", lambda: tmp_path / "cache")


@pytest.fixture(autouse=True)
def short_simulations(monkeypatch):
    package = "tonewise.experiments.pretrained.scoring"
    monkeypatch.setattr(f"{package}.sampling.MIN_CALM_RECORDING_COUNT", 1)
    monkeypatch.setattr(f"{package}.conversations.RANKED_CALL_COUNT", 20)


@pytest.fixture(scope="session")
def small_data(data, tmp_path_factory):
    """A data directory with a few clips of each set."""
    directory = tmp_path_factory.mktemp("data")
    selectors = {
        "cremad": lambda rows: select_speakers(rows, 1),
        "emodb": lambda rows: select_speakers(rows, 2),
        "everyday": lambda rows: select_speakers(rows, 2),
        "ravdess": lambda rows: select_speakers(rows, 1),
        "nemo": lambda rows: select_speakers(rows, 1),
        "emotale": lambda rows: select_speakers(rows, 1),
        "korean": lambda rows: select_speakers(rows, 1),
        "calls": lambda rows: select_first_files(rows, ["train", "validation"]),
        "learners": lambda rows: select_speakers(rows, 1),
        "coraa": lambda rows: [*rows[:3], *[row for row in rows if row["emotion"] != "neutral"][-2:]],
        "music": lambda rows: select_first_files(rows, ["train", "test"]),
        "nonverbal": lambda rows: rows[:2],
        "noise": lambda rows: [next(row for row in rows if row["fold"] == fold) for fold in "15"],
        "rooms": lambda rows: rows[:2],
    }
    for name, select_rows in selectors.items():
        copy_subset(data / name, directory / name, select_rows)
    (directory / "meetings").mkdir()
    shutil.copy(data / "meetings" / "trn03.opus", directory / "meetings")
    rttm_lines = (data / "meetings" / "speech.rttm").read_text().splitlines(keepends=True)
    (directory / "meetings" / "speech.rttm").write_text(
        "".join(line for line in rttm_lines if "trn03" in line)
    )
    return directory
