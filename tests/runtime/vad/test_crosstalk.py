import numpy as np
import pytest

from tests.support.audio import SAMPLE_RATE, read_emodb_clip
from tests.support.crosstalk import CONDITIONS, make_band_response, make_leak, measure_condition, read_calls
from tonewise import InputError
from tonewise.runtime.vad.crosstalk import CrosstalkCanceller, cancel_crosstalk


@pytest.fixture(scope="module")
def parties(data):
    """Two parties take turns, and then overlap from 7 s."""
    samples = np.random.default_rng(0).normal(0, 1e-5, (2, 10 * SAMPLE_RATE)).astype(np.float32)
    for channel, start_s, name in (
        (0, 1, "03a01Wa"),
        (1, 4, "08a01Na"),
        (0, 7, "03a02Wb"),
        (1, 7, "08a02Na"),
    ):
        clip = read_emodb_clip(data, name)
        samples[channel, start_s * SAMPLE_RATE :][: len(clip)] += 0.5 * clip
    return samples


def run_canceller(samples, chunk_size=50_000):
    canceller = CrosstalkCanceller(len(samples))
    offsets = range(0, samples.shape[1], chunk_size)
    blocks = [
        *(canceller.push(samples[:, offset : offset + chunk_size]) for offset in offsets),
        canceller.finish(),
    ]
    return [np.concatenate(arrays, axis=1) for arrays in zip(*blocks, strict=True)]


def select_range(samples, start_s, end_s):
    return samples[round(start_s * SAMPLE_RATE) : round(end_s * SAMPLE_RATE)]


@pytest.mark.parametrize("quiet_db", [0, -30])
@pytest.mark.parametrize(("delay_ms", "is_filtered"), [(0, False), (200, False), (450, False), (70, True)])
def test_masks_leak_and_keeps_overlapping_speech(parties, delay_ms, is_filtered, quiet_db):
    clean = parties * np.float32([[1], [10 ** (quiet_db / 20)]])
    response = make_band_response() if is_filtered else None
    leaks = np.stack([make_leak(side, -20, delay_ms, response) for side in clean[::-1]])
    output, mask = run_canceller(clean + leaks)
    delay_s = delay_ms / 1000
    assert select_range(mask[1], 1.2 + delay_s, 2.6 + delay_s).mean() > 0.95
    assert select_range(mask[0], 4.3 + delay_s, 5.4 + delay_s).mean() > 0.95
    for channel, start_s in ((0, 1.2), (1, 4.3), (0, 7.2), (1, 7.2)):
        assert select_range(mask[channel], start_s, start_s + 1.2).mean() < 0.2
    assert select_range(output[1] - clean[1], 7, 9).std() < 0.2 * select_range(clean[1], 7, 9).std()


def test_channels_without_leak_are_unchanged(parties):
    for samples in (parties, parties[[0, 0]], parties[[0, 0]] * np.float32([[1], [-1]]), 0 * parties):
        output, mask = run_canceller(samples)
        assert np.array_equal(output, samples)
        assert not mask.any()


def test_result_is_independent_of_chunking_and_gain(parties):
    samples = parties + 0.1 * parties[::-1]
    output, mask = run_canceller(samples)
    chunked_output, chunked_mask = run_canceller(samples, 317)
    assert np.array_equal(output, chunked_output) and np.array_equal(mask, chunked_mask)
    assert (run_canceller(samples * 2**31)[1] == mask).mean() > 0.99


def test_leak_reaches_several_channels(parties):
    samples = np.stack([make_leak(parties[0], -30, 40), parties[0], parties[1] + make_leak(parties[0], -20)])
    _, mask = run_canceller(samples)
    assert [select_range(channel, 1.3, 2.6).mean().round() for channel in mask] == [1, 0, 1]
    assert not select_range(mask[2], 4.3, 5.4).any()


def test_follows_a_leak_that_changes_and_stops(parties):
    source = np.tile(select_range(parties[0], 0, 4), 3)
    first, second = make_leak(source, -20, 30), make_leak(source, -25, 150)
    target = np.concatenate(
        [select_range(first, 0, 4), select_range(second, 4, 8), select_range(parties[1], 3, 7)]
    )
    output, mask = run_canceller(np.stack([source, target]))
    assert select_range(mask[1], 5.4, 6.7).mean() > 0.95
    assert select_range(mask[1], 9.3, 10.4).mean() < 0.2
    assert select_range(output[1] - target, 9, 11).std() < 0.2 * select_range(target, 9, 11).std()


@pytest.mark.parametrize("sample_count", [0, 1, 8192, 20_000])
def test_yields_all_audio_before_a_decoding_error(sample_count):
    def read_blocks():
        yield np.ones((2, sample_count), np.float32)
        raise InputError("truncated")

    blocks = []
    with pytest.raises(InputError, match="truncated"):
        blocks.extend(cancel_crosstalk(read_blocks()))
    assert sum(block.samples.shape[1] for block in blocks) == sample_count


def test_attributes_turns_of_real_calls(data):
    """A sample of benchmarks/crosstalk.py. The limits allow for its few turns."""
    calls = read_calls(data, "validation", 3)
    for name in ("plain", "filtered-quiet"):
        score = measure_condition(calls, CONDITIONS[name], data)
        assert score.leaked_fraction <= 0.06
        assert score.kept_fraction >= 0.94
