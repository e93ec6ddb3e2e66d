"""The training and test partitions of the data directory that docs/model-card.md describes."""

import csv
from dataclasses import replace
from pathlib import Path
from typing import Literal

from tonewise.corpora import Utterance, read_corpus
from tonewise.experiments.pretrained.config import BuildConfig

Partition = Literal["train", "test"]

NOISE_TEST_FOLD = "5"
RIR_TEST_STRIDE = 5  # Every fifth room impulse response is held out.


def read_training_corpora(data_directory: Path, config: BuildConfig) -> list[Utterance]:
    """Return every utterance of `config.corpora`. `split` is None unless the predefined split is used."""
    return [
        replace(clip, corpus=name, split=clip.split if corpus.use_predefined_split else None)
        for name, corpus in config.corpora.items()
        for clip in read_corpus(data_directory / name).utterances
    ]


def list_noise_paths(data_directory: Path, partition: Partition) -> list[Path]:
    directory = data_directory / "noise"
    rows = read_manifest(directory)
    if partition == "test":
        return sorted(directory / row["path"] for row in rows if row["fold"] == NOISE_TEST_FOLD)
    # Crying is a vocalization: a VAD trained to reject it would also reject screams.
    return [
        directory / row["path"]
        for row in rows
        if row["fold"] != NOISE_TEST_FOLD and row["sound"] != "baby cry"
    ]


def list_rir_paths(data_directory: Path, partition: Partition) -> list[Path]:
    directory = data_directory / "rooms"
    return [
        directory / row["path"]
        for index, row in enumerate(read_manifest(directory))
        if (index % RIR_TEST_STRIDE == 0) == (partition == "test")
    ]


def read_manifest(directory: Path) -> list[dict[str, str]]:
    with (directory / "manifest.csv").open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))
