import csv
from pathlib import Path

import av
import numpy as np
import pytest

from tonewise.corpora import Utterance, read_corpus
from tonewise.evaluation import copies
from tonewise.evaluation.copies import Fingerprint, compute_fingerprint, find_duplicate_groups, survey
from tonewise.evaluation.splits import make_folds, split_for_training, split_validation
from tonewise.runtime.audio.recording import read_audio

ENCODINGS = [
    ("mp3", "libmp3lame", 22050, 32000),
    ("opus", "libopus", 48000, 16000),
    ("wav", "pcm_mulaw", 8000, 0),
]


def encode_clip(path, samples, codec, sample_rate, bit_rate):
    with av.open(str(path), "w") as file:
        stream = file.add_stream(codec, rate=sample_rate, layout="mono", bit_rate=bit_rate)
        frame = av.AudioFrame.from_ndarray(samples[None], format="flt", layout="mono")
        frame.sample_rate = 16000
        file.mux(stream.encode(frame))
        file.mux(stream.encode(None))
    return path


def scan_duplicate_groups(paths):
    return survey([Utterance(path, "sad") for path in paths], threads=1).groups


@pytest.mark.parametrize(("suffix", "codec", "sample_rate", "bit_rate"), ENCODINGS)
def test_groups_attenuated_padded_reencoded_duplicate_with_original(
    data, tmp_path, suffix, codec, sample_rate, bit_rate
):
    originals = sorted((data / "emodb" / "wav").glob("03a02*"))
    duplicates = [
        encode_clip(
            tmp_path / f"{index}.{suffix}",
            np.pad(0.4 * read_audio(path), (700 * index, 1900)),
            codec,
            sample_rate,
            bit_rate,
        )
        for index, path in enumerate(originals)
    ]
    assert len(originals) > 4
    assert scan_duplicate_groups(originals + duplicates) == [*range(len(originals))] * 2


@pytest.mark.parametrize("speaker_template", ["{}", "other {}"], ids=["same speaker ids", "new speaker ids"])
def test_fully_duplicated_corpus_leaks_through_no_split(data, tmp_path, speaker_template):
    originals = [clip for clip in read_corpus(data / "emodb").utterances if clip.emotion in ("angry", "sad")]
    rows, take_by_path = [], {}
    for take, clip in enumerate(originals[::5]):
        duplicate_path = encode_clip(tmp_path / f"{take}.mp3", read_audio(clip.path), *ENCODINGS[0][1:])
        rows.append([clip.path, clip.emotion, clip.speaker, ["train", "validation", "test"][take % 3]])
        rows.append(
            [
                duplicate_path,
                clip.emotion,
                speaker_template.format(clip.speaker),
                "test" if take % 5 == 0 else "train",
            ]
        )
        take_by_path |= {clip.path: take, duplicate_path: take}
    with (tmp_path / "manifest.csv").open("w", newline="") as file:
        csv.writer(file).writerows([["path", "emotion", "speaker", "split"], *rows])
    scan = survey(read_corpus(tmp_path).utterances, threads=1)
    clips, groups = scan.utterances, scan.groups

    def assert_disjoint(*parts):
        take_sets = [{take_by_path[clips[index].path] for index in part} for part in parts]
        assert all(take_sets) and sum(map(len, take_sets)) == len(set.union(*take_sets))

    for split in ("speakers", "random", "given"):
        for fold in make_folds(clips, groups, split=split):
            predefined = fold.validation and (fold.train, fold.validation)
            assert_disjoint(
                *(predefined or split_validation(clips, groups, fold.train, validation_share=0.15)), fold.test
            )
    test_indices = [index for index, clip in enumerate(clips) if clip.split == "test"]
    assert_disjoint(*split_for_training(clips, groups, validation_share=0.15), test_indices)


def test_finds_ravdess_duplicate_but_not_repeated_takes(data):
    paths = sorted(path for actor in ("07", "22") for path in (data / "ravdess" / f"Actor_{actor}").iterdir())
    groups = scan_duplicate_groups(paths)
    duplicate_names = [
        path.stem for path, group in zip(paths, groups, strict=True) if groups.count(group) > 1
    ]
    assert duplicate_names == ["03-01-03-01-02-01-07", "03-01-03-01-02-02-07"]


def test_exact_duplicates_do_not_mask_near_duplicate(data):
    samples = read_audio(data / "emodb" / "wav" / "03a01Fa.flac")
    fingerprints = [compute_fingerprint(samples)] * 20 + [compute_fingerprint(np.pad(samples, 333))] * 20
    assert set(
        find_duplicate_groups([Utterance(Path(f"{index}.wav"), "sad") for index in range(40)], fingerprints)
    ) == {0}


def test_groups_overlapping_segments_but_not_adjacent_ones():
    segments = [("a", 0, 9), ("a", 1, 2), ("x/../a", 8, 10), ("a", 9.99, 12), ("b", 1, 2), ("b", None, None)]
    utterances = [Utterance(Path(name), "sad", start=start, end=end) for name, start, end in segments]
    assert find_duplicate_groups(utterances, [None] * 6) == [0, 0, 0, 1, 2, 2]


def test_silent_and_very_short_clips_are_not_duplicates():
    rng = np.random.default_rng(0)
    waveforms = [np.zeros(0), np.zeros(8000), np.zeros(8000), np.ones(1), *rng.normal(size=(2, 399))]
    fingerprints = [compute_fingerprint(waveform.astype(np.float32)) for waveform in waveforms]
    assert find_duplicate_groups(
        [Utterance(Path(f"{index}.wav"), "sad") for index in range(6)], fingerprints
    ) == [*range(6)]


def test_comparisons_are_limited_to_nearest_neighbors(monkeypatch):
    compared_pairs = []
    monkeypatch.setattr(copies, "compute_similarity", lambda *pair: compared_pairs.append(pair) or 0)
    fingerprints = [
        Fingerprint(descriptor, None) for descriptor in np.random.default_rng(0).normal(0, 0.001, (500, 17))
    ]
    find_duplicate_groups([Utterance(Path(f"{index}.wav"), "sad") for index in range(500)], fingerprints)
    assert 500 <= len(compared_pairs) <= 500 * copies.NEIGHBOR_COUNT


def test_survey_skips_unreadable_clips(tmp_path, save):
    (tmp_path / "text.wav").write_text("not audio")
    readable = Utterance(save("good.wav"), "sad")
    unreadable = [Utterance(tmp_path / name, "sad") for name in ("text.wav", "gone.wav")]
    progress_calls = []
    scan = survey(
        [*unreadable, readable, Utterance(readable.path, "sad", start=60, end=61)],
        progress=lambda *step: progress_calls.append(step),
    )
    assert (scan.utterances, scan.groups) == ([readable], [0])
    assert [Path(item.item).name for item in scan.skipped] == ["text.wav", "gone.wav", "good.wav from 60 s"]
    assert all(item.reason and str(tmp_path) not in item.reason for item in scan.skipped)
    assert progress_calls[-1][1:] == (4, 4)
    assert survey(unreadable).groups == []
