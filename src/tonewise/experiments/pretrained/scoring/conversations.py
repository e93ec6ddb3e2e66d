"""Accuracy within simulated recordings of one speaker, under default settings."""

from collections.abc import Iterator
from itertools import chain

import numpy as np

from tonewise.evaluation.splits import group_by
from tonewise.experiments.pretrained.scoring import sampling
from tonewise.experiments.pretrained.scoring.evaluator import CROSS_CORPUS_SETS, ModelCardEvaluator
from tonewise.experiments.pretrained.scoring.metrics import (
    AMONG_FOUR,
    FOUR_CLASSES,
    Measurement,
    compute_mean,
    compute_recall,
    compute_result_ua,
    measure_mean_and_corpora,
)
from tonewise.runtime.audio.waveform import Samples
from tonewise.runtime.inference.analysis import Analysis
from tonewise.runtime.inference.summary import summarize_analyses
from tonewise.training.augmentation.transforms import choose_item, simulate_telephone_channel

RANKED_CALL_COUNT = 100
RANKED_NEUTRAL_TURN_COUNT = 6
ANGRY_CALL_INTERVAL = 20


def measure_calm(evaluator: ModelCardEvaluator) -> Iterator[Measurement]:
    results = {
        corpus: list(
            chain.from_iterable(
                evaluator.classify_recordings(
                    sampling.generate_calm_recordings(evaluator.read_test_clips(corpus))
                )
            )
        )
        for corpus in CROSS_CORPUS_SETS
    }
    protocol = (
        f"one speaker's {sampling.CALM_NEUTRAL_TURN_COUNT} neutral turns and "
        f"{sampling.CALM_TURNS_PER_EMOTION} each of angry, happy and sad, in random order; {AMONG_FOUR}"
    )
    values = {corpus: compute_result_ua(turns, FOUR_CLASSES) for corpus, turns in results.items()}
    yield from measure_mean_and_corpora("UA in calm recordings", values, protocol)
    ua_alone = compute_mean(
        compute_result_ua(evaluator.classify_clips([clip for clip, _ in turns]), FOUR_CLASSES)
        for turns in results.values()
    )
    yield Measurement("UA of those turns alone", ua_alone, "the same turns and mean; each as a clip")
    for label in FOUR_CLASSES:
        recall = compute_mean(compute_recall(turns, label) for turns in results.values())
        yield Measurement(
            f"Recall of {label} in calm recordings", recall, "the same recordings and mean; all classes open"
        )


def measure_sustained(evaluator: ModelCardEvaluator) -> Iterator[Measurement]:
    protocol = (
        f"per speaker, {sampling.SUSTAINED_TURN_COUNT} turns of that emotion through a 300 to 3400 Hz mu-law "
        "channel; all classes open"
    )
    in_call, alone = {}, {}
    for corpus in ("cremad", *CROSS_CORPUS_SETS):
        recordings = list(sampling.generate_sustained_recordings(evaluator.read_test_clips(corpus)))
        in_call[corpus] = list(
            chain.from_iterable(evaluator.classify_recordings(recordings, _apply_telephone))
        )
        alone[corpus] = evaluator.classify_clips(list(chain.from_iterable(recordings)), _apply_telephone)
    groups = {"cross-corpus mean": CROSS_CORPUS_SETS} | {corpus: (corpus,) for corpus in in_call}
    for title, corpora in groups.items():
        for emotion in sampling.EMOTIONS:
            recall, recall_alone = (
                compute_mean(compute_recall(results[corpus], emotion) for corpus in corpora)
                for results in (in_call, alone)
            )
            yield Measurement(f"Recall of sustained {emotion}: {title}", recall, protocol)
            yield Measurement(
                f"Recall of {emotion} alone: {title}",
                recall_alone,
                "the same turns and channel; each as a clip",
            )


def measure_ranking(evaluator: ModelCardEvaluator) -> Iterator[Measurement]:
    speakers = group_by(evaluator.read_test_clips("cremad"), lambda clip: clip.speaker)
    rng, calls = sampling.create_rng("ranking"), []
    angry_indices = range(ANGRY_CALL_INTERVAL - 1, RANKED_CALL_COUNT, ANGRY_CALL_INTERVAL)
    for call_index in range(RANKED_CALL_COUNT):
        clips = choose_item(speakers, rng)
        turns = sampling.draw_clips(clips, "neutral", RANKED_NEUTRAL_TURN_COUNT, rng)
        turns += sampling.draw_clips(clips, "angry", int(call_index in angry_indices), rng)
        calls.append(sampling.shuffle_clips(turns, rng))
    analyses = [
        Analysis(str(call_index), "", [span for _, span in results])
        for call_index, results in enumerate(evaluator.classify_recordings(calls, _apply_telephone))
    ]
    top_calls = summarize_analyses(analyses, sort="angry")[: RANKED_CALL_COUNT // 10]
    yield Measurement(
        "Angry calls ranked in the top tenth",
        sum(int(call.file or 0) in angry_indices for call in top_calls) / len(angry_indices),
        f"`--summary` of {RANKED_CALL_COUNT} telephone calls, each {RANKED_NEUTRAL_TURN_COUNT} neutral "
        f"turns of a CREMA-D test actor; {len(angry_indices)} also have one angry turn",
    )


def _apply_telephone(samples: Samples, _: np.random.Generator) -> Samples:
    return simulate_telephone_channel(samples)
