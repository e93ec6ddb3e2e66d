"""`tonewise reproduce`, on small synthetic corpora with the layouts of the papers' corpora."""

import json
from pathlib import Path

import pytest

from tests.experiments.papers import builders
from tonewise.evaluation.run import Run
from tonewise.experiments import reproduce as experiment
from tonewise.experiments.papers import STUDIES
from tonewise.experiments.papers.study import load_study
from tonewise.training.recipe import load_recipe
from tonewise.training.trainer import Trainer

FAST_OPTIONS = "--folds 2 --threads 1 --set epochs=2 --set copies=0"


@pytest.fixture(scope="module")
def corpus_root(tmp_path_factory):
    root = tmp_path_factory.mktemp("corpora")
    builders.write_synthetic_clips(builders.make_iemocap_layout(root / "iemocap"))
    builders.write_synthetic_clips(builders.make_msp_improv_layout(root / "msp_improv"))
    builders.write_synthetic_clips(builders.make_ravdess_layout(root / "ravdess"))
    return root


def read_outputs(directory):
    rows = json.loads(Path(directory, "results.json").read_text())["rows"]
    return rows, Path(directory, "report.html").read_text()


@pytest.mark.parametrize(
    ("paper", "corpus", "variants", "clip_count", "expected_texts"),
    [
        ("skipgcngat", "iemocap", ["full", "depth-1"], 16, ["67.4 / 65.6", "depth-1 vs full", "skips=True"]),
        ("skipgcngat", "msp-improv", ["full"], 16, ["59.0 / 57.3"]),
        ("hybridemonet", "iemocap", ["hybrid", "gcn"], 20, ["84.2", "ROC curves", "Converged at"]),
        ("prosody-resnet", "ravdess", ["cqt-256-prosody", "cqt-256"], 16, ["69.1", "Prosody by emotion"]),
        ("sigwavnet", "iemocap", ["full"], 20, ["84.8", "db10", "Threshold gain"]),
        ("conformer-augru", "ravdess", ["no-attention"], 24, ["M multiply-adds/s"]),
    ],
)
def test_uses_paper_subset(run, corpus_root, paper, corpus, variants, clip_count, expected_texts):
    only_options = [f"--only={name}" for name in variants]
    result = run(
        f"reproduce {paper} {FAST_OPTIONS} --split random --corpus",
        corpus_root / corpus.replace("-", "_"),
        *only_options,
    )
    assert result.status == 0, result.stderr_lines
    rows, page = read_outputs(f"{paper}-{corpus}")
    assert [(row["variant"], row["clips"]) for row in rows] == [(name, clip_count) for name in variants]
    assert all(text in page for text in [*expected_texts, "not run", "Not speaker independent"])
    assert all(cost > 0 for row in rows for cost in row["cost"].values())


def test_runs_both_splits_per_seed_and_resumes(run, corpus_root, monkeypatch):
    speaker_sets, fit = [], Trainer.fit

    def record_fit(self, train, validation, **options):
        speaker_sets.append(
            [{self.clips[index].speaker for index in indices} for indices in (train, validation)]
        )
        return fit(self, train, validation, **options)

    monkeypatch.setattr(Trainer, "fit", record_fit)
    command = f"reproduce hybridemonet {FAST_OPTIONS} --only cnn --seeds 2 -o out --corpus"
    first_result = run(command, corpus_root / "ravdess")
    rows, page = read_outputs("out")
    assert [(row["split"], row["speaker_independent"]) for row in rows] == [
        ("random", False),
        ("speakers", True),
    ]
    assert len(speaker_sets) == 8 and [len(row["folds"]["ua"]) for row in rows] == [4, 4]
    # The random split also validates on random clips, as the papers do.
    assert all(train & validation for train, validation in speaker_sets[:4])
    assert "reports no scores for ravdess" in page and "reports no scores for ravdess" in first_result.stdout
    runs = [Run.load(path) for path in Path("out/runs").glob("cnn.speakers.*.json")]
    assert rows[1]["ua"] == pytest.approx(sum(saved_run.ua for saved_run in runs) / 2)

    assert run(command, corpus_root / "ravdess").stdout == first_result.stdout
    assert len(speaker_sets) == 8


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        ("sigwav", "the closest match is 'sigwavnet'"),
        ("sigwavnet --only nothing", "one of full, fixed"),
        ("skipgcngat --set depht=2", "the closest match is 'depth'"),
        ("conformer-augru --set heads=5", "multiple of heads"),
        ("skipgcngat -o regular_file", "regular_file"),
    ],
)
def test_rejects_invalid_arguments_before_decoding(
    run, corpus_root, monkeypatch, arguments, expected_message
):
    monkeypatch.delattr(experiment, "scan_corpus")
    Path("regular_file").write_text("existing file")
    result = run(f"reproduce {arguments} --corpus", corpus_root / "ravdess")
    assert result.status == 2 and expected_message in result.stderr_lines[-1]


@pytest.mark.parametrize("name", STUDIES)
def test_study_variants_are_valid(name):
    study = load_study(name)
    names = [variant.name for variant in study.variants]
    assert len(set(names)) == len(names)
    for variant in study.variants:
        recipe = load_recipe(variant.recipe or name, variant.settings)
        assert recipe.inputs(recipe.settings) and variant.reference in (None, *names)
    assert all(scores.keys() <= set(names) for scores in study.published.values())


def test_prosody_resnet_ravdess_subset_has_768_clips(data):
    assert len(experiment.read_paper_corpus(load_study("prosody-resnet"), data / "ravdess").utterances) == 768
