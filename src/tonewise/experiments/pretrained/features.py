"""The pooled encoder statistics of every training clip and its augmented variants, as one matrix."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import batched
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from threadpoolctl import threadpool_limits

from tonewise.corpora import Utterance
from tonewise.runtime.audio.recording import read_audio
from tonewise.runtime.audio.waveform import SAMPLE_RATE, Samples
from tonewise.runtime.models.model import pad_to_duration
from tonewise.runtime.utils.checksum import has_valid_checksum, write_with_checksum
from tonewise.runtime.utils.parallel import map_in_threads
from tonewise.runtime.utils.progress import ProgressCallback
from tonewise.runtime.vad.features import HOP_SAMPLES
from tonewise.training.augmentation.chain import Transform
from tonewise.training.feature_cache import compute_cache_key, create_private_directory, hash_file
from tonewise.training.front_end import FrontEnd
from tonewise.training.vad.sources import compute_speech_labels

CACHE_VERSION = 1  # Increment when the same clips and augmentation key produce different statistics.
SHARD_CLIP_COUNT = 100
SPEECH_PAD_FRAMES = 6  # As the segmenter pads.


@dataclass(frozen=True)
class FeatureExtractor:
    """Variant 0 of a clip is unaugmented, and variant i applies `transforms[i - 1]` to one of its phrases.

    Speech is located by energy, so the result does not depend on the packaged VAD.
    """

    front_end: FrontEnd
    max_window_s: float
    transforms: Sequence[Transform]
    augmentation_key: str  # Must change whenever `transforms` do.

    def compute_statistics(
        self, clips: Sequence[Utterance], progress: ProgressCallback
    ) -> NDArray[np.float16]:
        """Return shape (clip_count, variant_count, feature_dim). Finished shards are cached on disk."""
        feature_dim = self.front_end.compute_input_dims()["statistics"]
        statistics = np.empty((len(clips), 1 + len(self.transforms), feature_dim), np.float16)
        directory, clip_count = create_private_directory("features", "pretrained"), 0
        with threadpool_limits(1, user_api="blas"):
            shards = batched(clips, SHARD_CLIP_COUNT)
            for shard in map_in_threads(partial(self._load_shard, directory), shards):
                statistics[clip_count : clip_count + len(shard)] = shard
                clip_count += len(shard)
                progress("Computing features", clip_count, len(clips))
        return statistics

    def _load_shard(self, directory: Path, clips: Sequence[Utterance]) -> NDArray[np.float16]:
        clip_keys = [compute_cache_key(hash_file(clip.path), clip.start, clip.end) for clip in clips]
        key = compute_cache_key(
            CACHE_VERSION, self.front_end.cache_key, self.max_window_s, self.augmentation_key, clip_keys
        )
        path = directory / f"{key}.npy"
        if not has_valid_checksum(path):
            rows = list(map(self._compute_variants, clips, clip_keys))
            with write_with_checksum(path) as temporary_path:
                np.save(temporary_path, np.array(rows, np.float16))
        path.touch()
        shard: NDArray[np.float16] = np.load(path)
        return shard

    def _compute_variants(self, clip: Utterance, clip_key: str) -> list[NDArray[np.floating]]:
        samples = read_audio(clip.path, start=clip.start, end=clip.end)
        samples = pad_to_duration(samples, HOP_SAMPLES / SAMPLE_RATE)  # A turn may lie past its file's end.
        rng, max_length = np.random.default_rng(int(clip_key, 16)), round(self.max_window_s * SAMPLE_RATE)
        phrases = find_phrases(samples)
        lengths = np.array([phrase.stop - phrase.start for phrase in phrases])
        variants = [samples[phrases[0].start : phrases[-1].stop]]
        for transform in self.transforms:
            phrase = phrases[rng.choice(len(phrases), p=lengths / lengths.sum())]
            variants.append(transform(samples[phrase][:max_length], rng))
        return [self.front_end(variant[:max_length])["statistics"] for variant in variants]


def find_phrases(samples: Samples) -> list[slice]:
    """Return the sample ranges between pauses, or the full range if no speech stands out."""
    is_speech = ndimage.binary_dilation(compute_speech_labels(samples), iterations=SPEECH_PAD_FRAMES)
    runs = ndimage.find_objects(ndimage.label(is_speech)[0])
    phrases = [slice(run.start * HOP_SAMPLES, run.stop * HOP_SAMPLES) for (run,) in runs]
    return phrases or [slice(0, len(samples))]
