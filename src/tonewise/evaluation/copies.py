"""Detection of duplicate recordings, including renamed and re-encoded ones, to prevent split leakage.

A fingerprint is aligned to the clip's energy centroid and normalized by its mean power, so it is invariant
to padding and gain. A coarse descriptor retrieves the nearest neighbors. A bit pattern, which survives lossy
coding but differs between two takes of a sentence, verifies each candidate.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from scipy import fft, sparse
from scipy.spatial import KDTree

from tonewise.corpora.loading import map_utterances
from tonewise.corpora.utterance import Skipped, Utterance
from tonewise.runtime.audio.waveform import Samples
from tonewise.runtime.types import Floats
from tonewise.runtime.utils.progress import ProgressCallback, ignore_progress

WINDOW_SAMPLES, HOP_SAMPLES = 1024, 256
FFT_BATCH_FRAMES = 1024
BAND_COUNT = 32
# In FFT bins of 15.6 Hz: 200 Hz to 3.4 kHz, which survives resampling to 8 kHz. Low bands resolve harmonics.
BAND_EDGES = np.geomspace(13, 218, BAND_COUNT + 1).round().astype(int)
DESCRIPTOR_GRID_SIZE = 4  # Cells along time, and along frequency.
PATTERN_FRAMES = 256  # 4 s.
POWER_FLOOR = 1e-2  # Relative to the mean power. Lossy codecs discard much quieter components.
DELTA_FRAMES = 3
DELTA_THRESHOLD = 0.5  # In log power.

NEIGHBOR_COUNT = 8
MAX_DESCRIPTOR_DISTANCE = 0.08  # Duplicates, down to Opus at 12 kbit/s, are within 0.05.
MAX_LAG_FRAMES = 16
MIN_SIMILARITY = 0.62  # Those duplicates reach 0.65; an actor's repeated takes stay below 0.6.
MIN_SET_BITS = 200  # Clicks and stationary tones set too few bits to identify a duplicate.
MIN_OVERLAP_S = 0.05  # A shorter overlap is a rounding error between adjacent segments.


@dataclass(frozen=True)
class Fingerprint:
    coarse_descriptor: Floats  # The time-frequency distribution of amplitude, and the log duration.
    bit_pattern: NDArray[np.uint8]  # Two packed bits per frame and band: the spectral slope rises, or falls.


@dataclass(frozen=True)
class DuplicateScan:
    utterances: list[Utterance]  # The readable ones.
    skipped: list[Skipped]
    groups: list[int]  # One group id per utterance; duplicates have the same id.


def survey(
    utterances: Sequence[Utterance],
    *,
    threads: int | None = None,
    progress: ProgressCallback = ignore_progress,
) -> DuplicateScan:
    """Decode each utterance once, to find the unreadable ones and the duplicates.

    Args:
        utterances: The clips to scan, from one corpus or several.
        threads: The number of clips decoded in parallel. None uses all available cores.
        progress: Called with a task name, the completed count and the total count.

    Returns:
        The readable `utterances` in input order, a group id for each in `groups`, and the `skipped` ones.
    """
    results, skipped = map_utterances(
        compute_fingerprint, utterances, task="Scanning for duplicates", threads=threads, progress=progress
    )
    readable = [utterance for utterance, _ in results]
    groups = find_duplicate_groups(readable, [fingerprint for _, fingerprint in results])
    return DuplicateScan(readable, skipped, groups)


def compute_fingerprint(samples: Samples) -> Fingerprint | None:
    """Return about 2 kB for mono `samples` at 16 kHz, or None for digital silence."""
    power = _compute_band_power(samples)
    if not power.any():
        return None
    power /= power.mean()
    amplitude = np.sqrt(power + POWER_FLOOR) - math.sqrt(POWER_FLOOR)
    frame_indices, weights = np.arange(len(power)), amplitude.sum(axis=1)
    centroid = np.average(frame_indices, weights=weights)
    std_frames = math.sqrt(np.average((frame_indices - centroid) ** 2, weights=weights)) + 1
    kernel_centers = np.linspace(-1.5, 1.5, DESCRIPTOR_GRID_SIZE)[:, None]
    kernels = np.exp(-2 * ((frame_indices - centroid) / std_frames - kernel_centers) ** 2)
    cells = (kernels @ amplitude).reshape(DESCRIPTOR_GRID_SIZE**2, -1).sum(axis=1)

    slope = np.diff(np.log(power + POWER_FLOOR), axis=1)
    delta = np.pad(slope[DELTA_FRAMES:] - slope[:-DELTA_FRAMES], ((PATTERN_FRAMES // 2,) * 2, (0, 0)))
    delta = delta[round(centroid) :][:PATTERN_FRAMES]
    return Fingerprint(
        np.append(np.sqrt(cells / cells.sum()), math.log(std_frames)),
        np.packbits([delta > DELTA_THRESHOLD, delta < -DELTA_THRESHOLD]),
    )


def find_duplicate_groups(
    utterances: Sequence[Utterance], fingerprints: Sequence[Fingerprint | None]
) -> list[int]:
    """Return a group id per utterance. Duplicates, and overlapping segments of one file, have the same id."""
    pairs = [*_find_overlapping_pairs(utterances), *_find_matching_pairs(fingerprints)]
    edges = np.array(pairs, dtype=int).reshape(-1, 2)
    adjacency = sparse.coo_array((np.ones(len(edges)), tuple(edges.T)), shape=(len(utterances),) * 2)
    return list(map(int, sparse.csgraph.connected_components(adjacency, directed=False)[1]))


def compute_similarity(first: Fingerprint, second: Fingerprint) -> float:
    """Return the bit patterns' cosine similarity at the best lag: 1 if identical, about 0 if unrelated."""
    x, y = (
        np.subtract(*np.unpackbits(fingerprint.bit_pattern).reshape(2, -1), dtype=np.float32)
        for fingerprint in (first, second)
    )
    frame_size = BAND_COUNT - 1
    lagged = sliding_window_view(np.pad(y, MAX_LAG_FRAMES * frame_size), len(x))[::frame_size]
    norm = max(math.sqrt(float(x @ x) * float(y @ y)), MIN_SET_BITS)
    return float(np.einsum("ij,j", lagged, x).max()) / norm


def _compute_band_power(samples: Samples) -> Floats:
    frames = sliding_window_view(np.pad(samples, WINDOW_SAMPLES), WINDOW_SAMPLES)[::HOP_SAMPLES]
    window = np.hanning(WINDOW_SAMPLES).astype(np.float32)
    batches = (frames[offset:][:FFT_BATCH_FRAMES] for offset in range(0, len(frames), FFT_BATCH_FRAMES))
    spectra = (np.abs(fft.rfft(batch * window)[:, : BAND_EDGES[-1]]).astype(float) ** 2 for batch in batches)
    return np.concatenate([np.add.reduceat(spectrum, BAND_EDGES[:-1], axis=1) for spectrum in spectra])


def _find_overlapping_pairs(utterances: Sequence[Utterance]) -> Iterator[tuple[int, int]]:
    segments_by_path = defaultdict(list)
    for index, clip in enumerate(utterances):
        segments_by_path[clip.path.resolve()].append((clip.start or 0, clip.end or math.inf, index))
    for segments in segments_by_path.values():
        max_end, max_end_index = -math.inf, 0
        for start, end, index in sorted(segments):
            if min(max_end, end) - start > MIN_OVERLAP_S:
                yield max_end_index, index
            max_end, max_end_index = max((max_end, max_end_index), (end, index))


def _find_matching_pairs(fingerprints: Sequence[Fingerprint | None]) -> Iterator[tuple[int, int]]:
    # Exact duplicates are merged first, or they would occupy all of each other's NEIGHBOR_COUNT slots.
    index_by_descriptor: dict[bytes, int] = {}
    distinct = []
    for index, fingerprint in enumerate(fingerprints):
        if fingerprint is None:
            continue
        first_index = index_by_descriptor.setdefault(fingerprint.coarse_descriptor.tobytes(), index)
        if first_index == index:
            distinct.append((index, fingerprint))
        else:
            yield first_index, index
    if not distinct:
        return
    tree = KDTree([fingerprint.coarse_descriptor for _, fingerprint in distinct])
    _, neighbors = tree.query(tree.data, NEIGHBOR_COUNT + 1, distance_upper_bound=MAX_DESCRIPTOR_DISTANCE)
    candidates = np.column_stack([np.arange(tree.n).repeat(NEIGHBOR_COUNT + 1), neighbors.ravel()])
    for i, j in np.unique(np.sort(candidates), axis=0).tolist():
        # KDTree returns the index `tree.n` for a missing neighbor.
        if i < j < tree.n and compute_similarity(distinct[i][1], distinct[j][1]) >= MIN_SIMILARITY:
            yield distinct[i][0], distinct[j][0]
