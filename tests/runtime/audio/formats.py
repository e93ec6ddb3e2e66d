"""Arguments of `encode_audio` for each tested format, and a signal to encode."""

import numpy as np

from tests.support.audio import SAMPLE_RATE

AUDIO_FORMATS = {
    "u8": ("wav", "pcm_u8"),
    "24 bit": ("wav", "pcm_s24le", 96_000),
    "32 bit": ("wav", "pcm_s32le", 22_050, "stereo"),
    "float": ("wav", "pcm_f32le", 44_100, "5.1"),
    "double": ("wav", "pcm_f64le"),
    "adpcm": ("wav", "adpcm_ima_wav"),
    "mu-law": ("wav", "pcm_mulaw", 8000),
    "a-law": ("wav", "pcm_alaw", 8000),
    "aiff": ("aiff", "pcm_s16be", 44_100),
    "flac": ("flac", "flac", 48_000, "stereo"),
    "mp3": ("mp3", "libmp3lame", 44_100, "stereo"),
    "m4a": ("ipod", "aac", 44_100),
    "planar 7.1": ("ipod", "aac", 48_000, "7.1"),
    "raw aac": ("adts", "aac", 44_100),
    "ogg": ("ogg", "libopus", 48_000),
    "webm": ("webm", "libopus", 48_000),
}
NOISE = np.random.default_rng(0).normal(0, 0.1, 12 * SAMPLE_RATE).astype(np.float32)
