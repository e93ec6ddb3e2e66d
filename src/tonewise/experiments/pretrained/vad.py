"""The build of the packaged VAD, which docs/vad.md describes."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tonewise.corpora import Utterance, read_corpus
from tonewise.experiments.pretrained.datasets import list_noise_paths, list_rir_paths, read_manifest
from tonewise.runtime.audio.recording import read_audio
from tonewise.runtime.audio.waveform import SAMPLE_RATE
from tonewise.runtime.utils.progress import ProgressCallback, ignore_progress
from tonewise.training.vad.sources import SourceAudio
from tonewise.training.vad.train import train_vad

HIGH_AROUSAL_LABELS = ("angry", "fearful", "happy")
MIN_CLIP_SAMPLES = SAMPLE_RATE // 4
_NON_SPEECH_TRANSCRIPT = re.compile(r"(\s*(\[.*?\]|<.*?>))+\s*")  # Only tags, such as "[noise] <unk>".


@dataclass(frozen=True, kw_only=True)
class VadConfig:
    """Corpora are named by their subdirectory of the data directory."""

    corpus_weights: Mapping[str, int]  # Relative sampling frequencies.
    max_clips_per_corpus: int = 500
    mixture_count: int = 10_000
    step_count: int = 4800


DEFAULT_VAD_CONFIG = VadConfig(
    corpus_weights={
        "cremad": 4,
        "everyday": 6,
        "resd": 4,
        "calls": 4,
        "learners": 2,
        "banglaser": 2,
        "emodb": 1,
        "jl": 1,
    },
)


def build_vad(
    data_directory: Path,
    config: VadConfig = DEFAULT_VAD_CONFIG,
    *,
    output_path: Path,
    progress: ProgressCallback = ignore_progress,
) -> None:
    """Train the VAD and write its ONNX file to `output_path`."""
    speech_pools, high_arousal_clips = [], []
    for index, (corpus, weight) in enumerate(config.corpus_weights.items()):
        waveforms = []
        for clip in select_training_clips(data_directory, corpus, config):
            waveform = read_audio(clip.path, start=clip.start, end=clip.end)
            if len(waveform) >= MIN_CLIP_SAMPLES:  # A turn's times can exceed its recording.
                waveforms.append(waveform)
                if clip.emotion in HIGH_AROUSAL_LABELS:
                    high_arousal_clips.append(waveform)
        speech_pools += [waveforms] * weight
        progress("Reading corpora", index + 1, len(config.corpus_weights))
    sources = SourceAudio(
        speech_pools=speech_pools,
        high_arousal_clips=high_arousal_clips,
        noises=[read_audio(path) for path in list_noise_paths(data_directory, "train")],
        music=[read_audio(path) for path in list_training_music(data_directory)],
        rirs=[read_audio(path) for path in list_rir_paths(data_directory, "train")],
    )
    train_vad(
        sources,
        output_path,
        mixture_count=config.mixture_count,
        step_count=config.step_count,
        progress=progress,
    )


def select_training_clips(data_directory: Path, corpus: str, config: VadConfig) -> list[Utterance]:
    """Return a fixed random sample of the clips in which a training speaker says words."""
    clips = [
        clip
        for clip in read_corpus(data_directory / corpus).utterances
        if clip.split in (None, "train")
        and not _NON_SPEECH_TRANSCRIPT.fullmatch(str(clip.extra.get("text", "")))
    ]
    indices = np.random.default_rng(0).permutation(len(clips))[: config.max_clips_per_corpus]
    return [clips[index] for index in sorted(indices)]


def list_training_music(data_directory: Path) -> list[Path]:
    directory = data_directory / "music"
    return [directory / row["path"] for row in read_manifest(directory) if row["split"] == "train"]
