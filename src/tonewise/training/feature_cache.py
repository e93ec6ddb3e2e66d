"""A content-addressed disk cache of each clip's network inputs, so that no audio stays in memory."""

import hashlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from time import time

import numpy as np
from threadpoolctl import threadpool_limits

from tonewise.corpora import Utterance
from tonewise.runtime.audio.recording import read_audio
from tonewise.runtime.audio.waveform import SAMPLE_RATE, Samples
from tonewise.runtime.utils.checksum import has_valid_checksum, write_with_checksum
from tonewise.runtime.utils.files import get_cache_directory
from tonewise.runtime.utils.parallel import map_in_threads
from tonewise.runtime.utils.progress import ProgressCallback
from tonewise.runtime.vad.model import VAD_MODEL_PATH
from tonewise.runtime.vad.segmenter import segment_waveform
from tonewise.training.augmentation.pipeline import ClipAugmenter
from tonewise.training.front_end import FrontEnd, InputArrays
from tonewise.training.settings import Settings

CACHE_VERSION = 4  # Increment when the same clip and settings produce different inputs.
RETENTION_DAYS = 30
MEMORY_CACHE_BYTES = 2 << 30  # Inputs beyond this limit are read from disk on each use.
FLOAT16_INPUTS = ("statistics", "frames")


def compute_cache_key(*parts: object) -> str:
    encoded_parts = (part if isinstance(part, bytes) else ascii(part).encode() for part in parts)
    return hashlib.sha256(b"|".join(encoded_parts)).hexdigest()[:32]


def create_private_directory(*names: str) -> Path:
    """Create a cache directory that only this user can read: speech can be reconstructed from features."""
    root = get_cache_directory() / "training"
    root.mkdir(mode=0o700, parents=True, exist_ok=True)
    directory = root.joinpath(*names)
    directory.mkdir(parents=True, exist_ok=True)
    return directory


@cache
def remove_expired_files(directory: Path) -> None:
    """Evict by age, once per process. Eviction by size could delete files that a running job needs."""
    for path in directory.rglob("*.*"):
        with suppress(OSError):
            if time() - path.stat().st_mtime > RETENTION_DAYS * 86_400:
                path.unlink()


@dataclass(frozen=True)
class Example:
    """One segment of one variant of a clip."""

    clip_index: int
    path: Path
    segment_index: int
    duration_s: float
    speech_fraction: float  # Of the total duration of the variant's segments.


Variants = dict[tuple[int, int], list[Example]]  # By clip index and variant index; variant 0 is unaugmented.


class FeatureCache:
    def __init__(self, clips: Sequence[Utterance], front_end: FrontEnd, settings: Settings) -> None:
        self.clips, self.front_end, self._max_window_s = clips, front_end, settings.max_window_s
        self._augmenter = ClipAugmenter.from_settings(settings)
        audio_bytes = (samples.tobytes() for samples in (*self._augmenter.noises, *self._augmenter.rirs))
        self._augmentation_key = compute_cache_key(sorted(settings.augment), *audio_bytes)
        front_end_key = compute_cache_key(
            CACHE_VERSION, front_end.cache_key, settings.max_window_s, VAD_MODEL_PATH.read_bytes()
        )
        self._directory = create_private_directory("features", front_end_key)
        remove_expired_files(create_private_directory("features"))
        self.key = compute_cache_key(front_end_key, self._augmentation_key)
        self.hash_file = cache(hash_file)
        self.variants: Variants = {}
        self.memory_cache: dict[tuple[Path, int], InputArrays] = {}
        self._memory_cache_bytes = 0
        self._variant_indices: dict[Path, int] = {}

    def compute_content_key(self, clip_index: int) -> str:
        clip = self.clips[clip_index]
        return compute_cache_key(self.hash_file(clip.path), clip.start, clip.end)

    def prepare_clips(
        self, clip_indices: Sequence[int], *, copies: int, threads: int | None, progress: ProgressCallback
    ) -> None:
        """Add each clip and `copies` augmented variants of it to `variants`, computing uncached inputs."""
        pending = [index for index in clip_indices if (index, copies) not in self.variants]
        if not pending:
            return
        with threadpool_limits(1, user_api="blas"):  # Otherwise every worker thread would use all cores.
            results = map_in_threads(partial(self._prepare_clip, copies=copies), pending, threads)
            for completed_count, variants in enumerate(results, 1):
                self.variants |= variants
                progress("Computing features", completed_count, len(pending))

    def load_inputs(self, example: Example) -> InputArrays:
        key = example.path, example.segment_index
        if arrays := self.memory_cache.get(key):
            return arrays
        try:
            arrays = _read_segment(example)
        except (
            Exception
        ):  # Corrupted or deleted during the run. ZIP and NPY errors have no common base class.
            create_private_directory("features", self._directory.name)
            self._prepare_clip(example.clip_index, self._variant_indices[example.path])
            arrays = _read_segment(example)
        if self._memory_cache_bytes < MEMORY_CACHE_BYTES:
            self.memory_cache[key] = arrays
            self._memory_cache_bytes += sum(array.nbytes for array in arrays.values())
        return arrays

    def _prepare_clip(self, clip_index: int, copies: int) -> Variants:
        clip, content_key, variants = self.clips[clip_index], self.compute_content_key(clip_index), {}
        read_clip = cache(lambda: read_audio(clip.path, start=clip.start, end=clip.end))
        for variant_index in range(copies + 1):
            key = content_key
            if variant_index:
                key = compute_cache_key(content_key, variant_index, self._augmentation_key)
            path = self._directory / f"{key}.npz"
            self._variant_indices[path] = variant_index
            if not has_valid_checksum(path):
                samples = read_clip()
                if variant_index:
                    samples = self._augmenter(samples, np.random.default_rng(int(key, 16)))
                self._write_inputs(path, samples)
            path.touch()
            with np.load(path) as archive:
                durations_s = archive["seconds"].tolist()
            variants[clip_index, variant_index] = [
                Example(clip_index, path, segment_index, duration_s, duration_s / sum(durations_s))
                for segment_index, duration_s in enumerate(durations_s)
            ]
        return variants

    def _write_inputs(self, path: Path, samples: Samples) -> None:
        segments = segment_waveform(samples, self._max_window_s)
        if not segments:  # The clip has a label, so the VAD has probably missed its speech.
            segments = segment_waveform(samples, self._max_window_s, detect_speech=False)
        arrays = {
            f"{segment_index}/{name}": array.astype(np.float16) if name in FLOAT16_INPUTS else array
            for segment_index, segment in enumerate(segments)
            for name, array in self.front_end(segment.samples).items()
        }
        arrays["seconds"] = np.array([len(segment.samples) / SAMPLE_RATE for segment in segments])
        with write_with_checksum(path) as temporary_path:
            np.savez(temporary_path, allow_pickle=False, **arrays)


def _read_segment(example: Example) -> InputArrays:
    """Read one segment's members. Each has a CRC-32, which avoids hashing a long clip's file per segment."""
    prefix = f"{example.segment_index}/"
    with example.path.open("rb") as file, np.load(file) as archive:
        return {name.removeprefix(prefix): archive[name] for name in archive if name.startswith(prefix)}


def hash_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
