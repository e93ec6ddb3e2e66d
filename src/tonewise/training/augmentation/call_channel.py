"""The channel of a telephone corpus: its background noise, an 8 kHz sample rate and low-bit-rate Opus."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import av
import numpy as np
import soxr

from tonewise.corpora import Utterance
from tonewise.runtime.audio.recording import read_audio
from tonewise.runtime.audio.resampler import resample_waveform
from tonewise.runtime.audio.waveform import SAMPLE_RATE, Samples, make_audio_frame
from tonewise.runtime.errors import InputError
from tonewise.runtime.utils.parallel import map_in_threads
from tonewise.training.augmentation.transforms import Random, choose_item, compute_rms, sample_excerpt

CALL_SAMPLE_RATE = 8000
CALL_BIT_RATE = 12_000
TURN_MARGIN_S = 0.5  # Turn boundaries are approximate, so audio this close to a turn may be speech.
MIN_BACKGROUND_S = 2
MAX_BACKGROUND_S = 20  # Per recording, to limit memory.

_CODEC_INPUT_RMS = 0.05  # Opus depends on the level. This is the nominal speech level of -26 dBFS.
_OPUS_DECODER_RATE = 48_000
_OPUS_DELAY_SAMPLES = 312  # libopus's lookahead of 6.5 ms, at the decoder's rate.


class CallChannel:
    """Makes a clip sound like the recordings of `turns`, so that the channel does not predict the class.

    Args:
        turns: Every turn of some recordings, with `start` and `end`. The gaps provide the background noise.

    Raises:
        InputError: No recording has MIN_BACKGROUND_S of audio between its turns.
    """

    def __init__(self, turns: Sequence[Utterance]) -> None:
        turns_by_path: dict[Path, list[Utterance]] = defaultdict(list)
        for turn in turns:
            turns_by_path[turn.path].append(turn)
        # Each is scaled for speech with an RMS of 1.
        self.backgrounds = [
            background
            for background in map_in_threads(_extract_background, turns_by_path.values())
            if len(background) >= MIN_BACKGROUND_S * SAMPLE_RATE
        ]
        if not self.backgrounds:
            raise InputError(
                f"turns must leave a gap of {MIN_BACKGROUND_S} s in at least one recording, "
                f"got none in {len(turns_by_path)} recordings"
            )

    def __call__(self, samples: Samples, rng: Random) -> Samples:
        """Apply a random recording's background and the codec, preserving length, alignment and gain."""
        return self.apply_background(samples, choose_item(self.backgrounds, rng), rng)

    def apply_background(self, samples: Samples, background: Samples, rng: Random) -> Samples:
        """Apply one of `backgrounds` and the codec. The turns of a simulated call share a background."""
        speech_rms = compute_rms(samples)
        noise = sample_excerpt(background, len(samples), rng)
        mixture = ((samples / speech_rms + noise) * _CODEC_INPUT_RMS).astype(np.float32)
        return apply_opus_codec(mixture) * (speech_rms / _CODEC_INPUT_RMS)


def _extract_background(turns: list[Utterance]) -> Samples:
    """Return the audio between the `turns` of one recording, divided by the RMS of the turns."""
    samples = read_audio(turns[0].path)

    def build_speech_mask(margin_s: float) -> np.ndarray:
        mask = np.zeros(len(samples), bool)
        for turn in turns:
            start_index = max(0, round(((turn.start or 0) - margin_s) * SAMPLE_RATE))
            end_index = None if turn.end is None else round((turn.end + margin_s) * SAMPLE_RATE)
            mask[start_index:end_index] = True
        return mask

    gaps: Samples = samples[~build_speech_mask(TURN_MARGIN_S)][: MAX_BACKGROUND_S * SAMPLE_RATE]
    return gaps / compute_rms(samples[build_speech_mask(0)])


def apply_opus_codec(samples: Samples) -> Samples:
    encoder = av.CodecContext.create("libopus", "w")
    encoder.sample_rate, encoder.layout, encoder.format = CALL_SAMPLE_RATE, "mono", "flt"
    encoder.bit_rate = CALL_BIT_RATE
    encoder.options = {"compression_level": "3"}  # Faster than the default of 10.
    narrowband = soxr.resample(samples, SAMPLE_RATE, CALL_SAMPLE_RATE)
    packets = encoder.encode(make_audio_frame(narrowband, CALL_SAMPLE_RATE)) + encoder.encode(None)
    decoder = av.CodecContext.create("opus", "r")  # The decoder that reads Opus files.
    decoder.layout = "mono"
    decoded = np.concatenate(
        [frame.to_ndarray()[0] for packet in packets for frame in decoder.decode(packet)]
    )
    wideband = resample_waveform(decoded[_OPUS_DELAY_SAMPLES:], _OPUS_DECODER_RATE)[: len(samples)]
    return np.pad(wideband, (0, len(samples) - len(wideband)))
