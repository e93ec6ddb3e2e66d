"""Cross-validation. Each fold's model is exported, then scored through the inference runtime."""

import json
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

from tonewise.corpora import Corpus
from tonewise.evaluation import splits
from tonewise.evaluation.prediction import Prediction
from tonewise.evaluation.run import Run, write_json
from tonewise.evaluation.scoring import predict_utterances
from tonewise.experiments.train import CorpusLike, resolve_corpus, scan_corpus
from tonewise.runtime.errors import InputError
from tonewise.runtime.inference.recognizer import Recognizer
from tonewise.runtime.utils.checksum import read_verified_bytes, write_with_checksum
from tonewise.runtime.utils.progress import ProgressCallback, ignore_progress
from tonewise.training.feature_cache import create_private_directory
from tonewise.training.profiling import profile_model
from tonewise.training.recipe import Recipe, load_recipe
from tonewise.training.trainer import Trainer

FoldResult = dict[str, Any]  # Cached as JSON, with the keys `curve`, `rows`, `cost` and `learned`.


def crossval(
    corpus: CorpusLike,
    *,
    recipe: str | Path | Recipe[Any] = "default",
    settings: Mapping[str, Any] | None = None,
    split: splits.Split = "speakers",
    folds: int | None = None,
    seed: int = 0,
    device: str = "cpu",
    threads: int | None = None,
    cluster: str | None = None,
    progress: ProgressCallback = ignore_progress,
) -> Run:
    """Cross-validate a recipe. Completed folds are reused if the data, settings, seed and code are unchanged.

    Args:
        corpus: A `Corpus`, directory or manifest.
        recipe: A packaged recipe's name, a Python file that defines `RECIPE`, or a `Recipe`.
        settings: Overrides of the recipe's settings, by `--set` key.
        split: `speakers` for speaker-disjoint folds, `random` for random clips, `given` for the corpus's.
        folds: Number of folds. Default: 5, or one per speaker if there are fewer speakers.
        seed: Seeds the folds, initialization and batch order; from 0 to 2**32 - 1.
        device: `cpu` or `cuda`.
        threads: CPU thread count. Default: the CPU quota.
        cluster: Address of a Ray cluster on which the folds train in parallel.
        progress: Called with a task name, the completed amount and the total.

    Returns:
        The test predictions of all folds, with their metrics.
    """
    recipe, corpus = load_recipe(recipe, settings), resolve_corpus(corpus)
    scan = scan_corpus(corpus, threads=threads, progress=progress)
    fold_list = splits.make_folds(scan.utterances, scan.groups, split=split, fold_count=folds, seed=seed)
    trainer = Trainer(recipe, scan, seed=seed, device=device, threads=threads, progress=progress)
    protocol = splits.describe_protocol(scan.utterances, fold_list, split)
    run, _ = run_folds(trainer, corpus, fold_list, protocol, cluster)
    return run


def run_folds(
    trainer: Trainer, corpus: Corpus, folds: Sequence[splits.Fold], protocol: str, cluster: str | None = None
) -> tuple[Run, list[FoldResult]]:
    """Train and score the folds that have no valid cached result. Returns the run and every fold's result."""
    recipe, clips = trainer.recipe, trainer.clips
    runs_directory = create_private_directory("runs")
    result_paths = {
        fold.name: runs_directory / f"{trainer.compute_run_key(fold.train, fold.validation, fold.test)}.json"
        for fold in folds
    }
    cached = {name: read_verified_bytes(path) for name, path in result_paths.items()}
    pending = [fold for fold in folds if not (recipe.source_digest and cached[fold.name])]
    cached_count = len(folds) - len(pending)
    trainer.progress("Folds", cached_count, len(folds))
    if cluster:
        new_results = _run_folds_on_cluster(cluster, trainer, pending)
    else:
        new_results = ((fold, _run_fold(trainer, fold)) for fold in pending)
    for completed_count, (fold, result) in enumerate(new_results, cached_count + 1):
        with write_with_checksum(result_paths[fold.name]) as temporary_path:
            write_json(result, temporary_path)
            cached[fold.name] = temporary_path.read_bytes()
        trainer.progress("Folds", completed_count, len(folds))
    results = {name: json.loads(content) for name, content in cached.items() if content}
    run = Run(
        corpus=corpus.name,
        recipe=recipe.name,
        settings=recipe.settings.to_public_dict(),
        seed=trainer.seed,
        protocol=protocol,
        speaker_independent=splits.is_speaker_independent(clips, folds),
        labels=sorted({clip.emotion for clip in clips}),
        notes=[*splits.build_fold_notes(clips, folds), *corpus.notes],
        skipped=[*corpus.skipped, *trainer.duplicate_scan.skipped],
        curves={name: result["curve"] for name, result in results.items()},
        predictions=[
            Prediction(**{**row, "fold": name}) for name, result in results.items() for row in result["rows"]
        ],
    )
    return run, list(results.values())


def _run_fold(trainer: Trainer, fold: splits.Fold) -> FoldResult:
    model = trainer.fit(fold.train, fold.validation, task=f"Training fold {fold.name}")
    with tempfile.TemporaryDirectory() as directory:
        model_path = Path(directory, "fold.onnx")
        model_path.write_bytes(trainer.export_model(model).SerializeToString())
        recognizer = Recognizer(model_path, threads=1)
        cost = profile_model(model, trainer.front_end, model_path)
    test_clips = [trainer.clips[index] for index in fold.test]
    predictions, skipped = predict_utterances(
        recognizer, test_clips, fold=fold.name, threads=trainer.threads, progress=trainer.progress
    )
    if skipped:
        raise InputError(f"{skipped[0].item}: became unreadable during the run: {skipped[0].reason}")
    return {
        "curve": model.curve,
        "rows": [asdict(prediction) for prediction in predictions],
        "cost": cost,
        "learned": model.network.get_reported_weights(),
    }


def _run_folds_on_cluster(
    address: str, trainer: Trainer, folds: Sequence[splits.Fold]
) -> Iterator[tuple[splits.Fold, FoldResult]]:
    from tonewise.batch.cluster import connect_cluster

    cluster, gpu_count = connect_cluster(address), int(trainer.device == "cuda")
    core_count = min(trainer.threads, cluster.get_max_task_cores(gpus=gpu_count))
    # A Trainer holds ONNX sessions and caches, so each task constructs one instead of receiving it.
    make_trainer = partial(
        Trainer,
        trainer.recipe,
        trainer.duplicate_scan,
        seed=trainer.seed,
        device=trainer.device,
        threads=core_count,
    )
    return cluster.map_unordered(_run_remote_fold, make_trainer, folds, cores=core_count, gpus=gpu_count)


def _run_remote_fold(make_trainer: Callable[[], Trainer], fold: splits.Fold) -> FoldResult:
    return _run_fold(make_trainer(), fold)
