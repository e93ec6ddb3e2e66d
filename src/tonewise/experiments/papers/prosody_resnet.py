"""The sweep of M for CQT and Mel, with and without prosody (Tables 2-4), and per-class recall gains."""

from collections.abc import Sequence

import numpy as np

from tonewise.evaluation.report import Chart
from tonewise.evaluation.tables import Table
from tonewise.experiments.papers.charts import make_sweep_plotter
from tonewise.experiments.papers.results import SPLITS
from tonewise.experiments.papers.study import DEFAULT_VARIANT, ResultRow, Study, Variant
from tonewise.experiments.papers.tables import find_row, format_split

SPECTROGRAMS = ("cqt", "mel")
EMBEDDING_DIMS = (32, 64, 128, 256, 512, 1024, 2048)
PROSODY_EMBEDDING_DIMS = EMBEDDING_DIMS[2:]  # M must exceed the 99 prosody features.
PUBLISHED_WA = {  # By corpus and (spectrogram, prosody): one score per embedding size.
    "emodb": {
        ("cqt", True): (75.31, 75.16, 72.97, 72.66, 74.69),
        ("cqt", False): (74.01, 68.59, 70.62, 72.03, 69.84, 67.50, 65.78),
        ("mel", True): (64.69, 65.02, 63.75, 66.25, 63.28),
        ("mel", False): (60.78, 62.19, 58.44, 58.44, 62.50, 58.28, 59.22),
    },
    "ravdess": {
        ("cqt", True): (66.49, 69.06, 65.21, 67.19, 68.65),
        ("cqt", False): (66.04, 63.85, 64.06, 64.79, 63.44, 62.71, 64.90),
        ("mel", True): (55.10, 56.35, 56.67, 57.40, 56.98),
        ("mel", False): (56.25, 54.58, 53.96, 54.27, 56.77, 53.85, 54.37),
    },
}
PUBLISHED_RECALL_GAINS = {  # Tables 5 and 6: means over all models, for CQT and for Mel.
    "emodb": {
        "angry": (1.2, 3.5),
        "bored": (1.6, 5.0),
        "disgusted": (4.0, 4.1),
        "fearful": (2.2, 5.9),
        "happy": (14.6, 5.6),
        "neutral": (6.5, 8.7),
        "sad": (2.1, -1.0),
    },
    "ravdess": {
        "angry": (1.4, 3.0),
        "calm": (3.5, -6.6),
        "disgusted": (-0.1, 1.8),
        "fearful": (2.1, 0.2),
        "happy": (7.5, 1.1),
        "neutral": (0.5, 4.8),
        "sad": (7.1, 6.2),
        "surprised": (2.5, 2.6),
    },
}


def make_sweep_variants(spectrogram: str, prosody: bool) -> list[Variant]:
    return [
        Variant(
            f"{spectrogram}-{dim}-prosody" if prosody else f"{spectrogram}-{dim}",
            {"spectrogram": spectrogram, "embedding": dim, "prosody": prosody},
            reference=f"{spectrogram}-{dim}" if prosody else None,
        )
        for dim in (PROSODY_EMBEDDING_DIMS if prosody else EMBEDDING_DIMS)
    ]


def build_recall_gain_table(corpus_name: str, rows: Sequence[ResultRow]) -> Table:
    labels, published_gains = list(rows[0]["recall"]), PUBLISHED_RECALL_GAINS.get(corpus_name, {})
    cells: list[list[str]] = []
    for spectrogram_index, spectrogram in enumerate(SPECTROGRAMS):
        previous_row_count = len(cells)
        for split in SPLITS:
            row_pairs = [
                (find_row(rows, variant.name, split), find_row(rows, variant.reference or "", split))
                for variant in make_sweep_variants(spectrogram, prosody=True)
            ]
            gains = [
                [prosody_row["recall"][label] - reference_row["recall"][label] for label in labels]
                for prosody_row, reference_row in row_pairs
                if prosody_row and reference_row
            ]
            if gains:
                mean_gains = (f"{100 * gain:+.1f}" for gain in np.mean(gains, axis=0))
                cells.append([spectrogram, format_split(split, rows), str(len(gains)), *mean_gains])
        if len(cells) > previous_row_count and published_gains.keys() >= set(labels):
            paper_gains = (f"{published_gains[label][spectrogram_index]:+.1f}" for label in labels)
            cells.append([spectrogram, "Paper †", str(len(PROSODY_EMBEDDING_DIMS)), *paper_gains])
    caption = (
        "The change in recall from prosody injection, in points, averaged over the embedding widths that "
        "were trained both with and without it."
    )
    return Table("Prosody by emotion", caption, ["Spectrogram", "Split", "Widths", *labels], cells)


STUDY = Study(
    name="prosody-resnet",
    variants=[
        *(variant for sweep in PUBLISHED_WA["emodb"] for variant in make_sweep_variants(*sweep)),
        DEFAULT_VARIANT,
    ],
    validation_fraction=0.25,
    subsets={"ravdess": "strong"},
    published={
        corpus_name: {
            variant.name: (wa, None)
            for sweep, scores in scores_by_sweep.items()
            for variant, wa in zip(make_sweep_variants(*sweep), scores, strict=True)
        }
        for corpus_name, scores_by_sweep in PUBLISHED_WA.items()
    },
    table_builders=[build_recall_gain_table],
    charts=[
        Chart(
            "Width",
            "The embedding size M, including the prosody features.",
            make_sweep_plotter("embedding", series_settings=("spectrogram", "prosody"), log_scale=True),
            single_column=False,
        )
    ],
)
