"""Headerless audio files, whose format comes from their suffix or from the caller."""

from enum import StrEnum
from typing import NamedTuple

from tonewise.runtime.audio.waveform import MAX_CHANNELS, validate_sample_rate
from tonewise.runtime.errors import UsageError


class FileEncoding(StrEnum):
    MULAW = "mulaw"
    ALAW = "alaw"
    PCM16 = "pcm16"  # Little-endian, as is FLOAT32.
    FLOAT32 = "float32"
    GSM = "gsm"
    G722 = "g722"
    VOX = "vox"  # Dialogic ADPCM.


class HeaderlessFormat(NamedTuple):
    encoding: FileEncoding
    sample_rate: int
    channel_count: int = 1


_DEFAULT_SAMPLE_RATES = {  # Linear PCM has no conventional rate.
    FileEncoding.MULAW: 8000,
    FileEncoding.ALAW: 8000,
    FileEncoding.GSM: 8000,
    FileEncoding.G722: 16_000,
    FileEncoding.VOX: 8000,
}
_MONO_ENCODINGS = (FileEncoding.GSM, FileEncoding.G722, FileEncoding.VOX)
_SLN_SAMPLE_RATES = {"": 8000, "44": 44_100} | {str(khz): khz * 1000 for khz in (12, 16, 24, 32, 48, 96, 192)}

FORMATS_BY_SUFFIX = {
    suffix: HeaderlessFormat(encoding, _DEFAULT_SAMPLE_RATES[encoding])
    for encoding, suffixes in {
        FileEncoding.MULAW: ".ul .ulaw .ulw .mulaw .pcmu .g711u",
        FileEncoding.ALAW: ".al .alaw .alw .pcma .g711a",
        FileEncoding.GSM: ".gsm",
        FileEncoding.G722: ".g722",
        FileEncoding.VOX: ".vox",
    }.items()
    for suffix in suffixes.split()
} | {f".sln{name}": HeaderlessFormat(FileEncoding.PCM16, rate) for name, rate in _SLN_SAMPLE_RATES.items()}


def resolve_headerless_format(
    suffix: str, encoding: str | None, sample_rate: int | None, channels: int | None
) -> HeaderlessFormat | None:
    """Combine the caller's arguments with the defaults of `suffix`. None means no known encoding."""
    if channels is not None and not (isinstance(channels, int) and 1 <= channels <= MAX_CHANNELS):
        raise UsageError(f"channels must be an integer from 1 to {MAX_CHANNELS}, got {channels!r}")
    if encoding is not None:
        if encoding not in list(FileEncoding):
            raise UsageError(f"encoding must be one of {', '.join(FileEncoding)}, got {encoding!r}")
        encoding = FileEncoding(encoding)
        default_sample_rate = _DEFAULT_SAMPLE_RATES.get(encoding)
    elif suffix in FORMATS_BY_SUFFIX:
        encoding, default_sample_rate, _ = FORMATS_BY_SUFFIX[suffix]
    else:
        return None
    if sample_rate is None and default_sample_rate is None:
        raise UsageError(f"encoding {encoding} requires a sample rate, such as 8000 or 16000")
    sample_rate = validate_sample_rate(default_sample_rate if sample_rate is None else sample_rate)
    if encoding is FileEncoding.G722 and sample_rate != default_sample_rate:
        raise UsageError(f"encoding g722 requires a sample rate of {default_sample_rate}, got {sample_rate}")
    if encoding in _MONO_ENCODINGS and channels not in (None, 1):
        raise UsageError(f"encoding {encoding} has 1 channel, got channels={channels}")
    return HeaderlessFormat(encoding, sample_rate, channels or 1)
