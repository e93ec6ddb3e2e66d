"""Audio inputs for `tonewise listen`: a microphone or stdin."""

import io
import queue
import sys
import wave
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from typing import Any, cast

from tonewise.apps.cli.console import print_error
from tonewise.apps.cli.microphones import Microphone, select_microphone
from tonewise.runtime.audio.pcm import Encoding, PcmDecoder
from tonewise.runtime.audio.waveform import Samples
from tonewise.runtime.errors import InputError, TonewiseError

BLOCK_DURATION_S = 0.02
MAX_QUEUED_S = 60
READ_TIMEOUT_S = 5
STDIN_CHUNK_BYTES = 1 << 14


@dataclass(frozen=True)
class LiveInput:
    name: str
    sample_rate: int
    blocks: Iterator[Samples]


@contextmanager
def open_stdin(sample_rate: int, encoding: Encoding, channel_count: int) -> Iterator[LiveInput]:
    stdin = cast(io.BufferedReader, sys.stdin.buffer)
    if stdin.peek(4).startswith(b"RIFF"):  # A WAV header, as arecord writes, overrides the options.
        try:
            header = wave.open(stdin).getparams()  # noqa: SIM115 (leaves stdin at the first sample)
            if header.sampwidth != 2:
                raise wave.Error(f"got {8 * header.sampwidth}-bit samples")
        except (wave.Error, EOFError, RuntimeError) as error:
            reason = str(error) or "truncated header"
            raise InputError(
                f"stdin: WAV input must be 16-bit PCM ({reason}); use tonewise analyze -"
            ) from error
        sample_rate, encoding, channel_count = header.framerate, Encoding.PCM16, header.nchannels
    chunks = iter(lambda: stdin.read1(STDIN_CHUNK_BYTES), b"")
    yield LiveInput(
        "stdin", sample_rate, map(PcmDecoder(encoding, channel_count, sample_rate).decode, chunks)
    )


@contextmanager
def open_microphone(device: str | None, sample_rate: int | None, channel_count: int) -> Iterator[LiveInput]:
    sounddevice = _import_sounddevice()
    block_queue: queue.Queue[tuple[bytes, bool]] = queue.Queue(round(MAX_QUEUED_S / BLOCK_DURATION_S))

    def enqueue_block(data: Any, frame_count: int, time_info: Any, status: Any) -> None:
        with suppress(queue.Full):  # Blocking here overflows the device, which the next block reports.
            block_queue.put((bytes(data), status.input_overflow), timeout=1)

    def read_blocks() -> Iterator[Samples]:
        decoder, has_warned = PcmDecoder(Encoding.PCM16, channel_count, rate), False
        while True:
            try:
                data, has_overflowed = block_queue.get(timeout=READ_TIMEOUT_S)
            except queue.Empty:
                raise InputError(
                    f"{name}: no audio received for {READ_TIMEOUT_S} s; check that the device is connected"
                ) from None
            if has_overflowed and not has_warned:
                has_warned = True
                print_error(f"{name}: input overflow; audio was dropped because the CPU is overloaded")
            yield decoder.decode(data)

    microphones = list_microphones()  # Raises a more useful error if there is no microphone at all.
    device_id = None
    if device:
        device_id = int(device) if device.isdecimal() else select_microphone(device, microphones)["index"]
    try:
        device_info = sounddevice.query_devices(device_id, "input")
        name, rate = device_info["name"], sample_rate or round(device_info["default_samplerate"])
        stream = sounddevice.RawInputStream(
            rate, round(rate * BLOCK_DURATION_S), device_id, channel_count, "int16", callback=enqueue_block
        )
        stream.start()
    except (sounddevice.PortAudioError, ValueError, OverflowError) as error:
        reason = str(error).partition("\n")[0].rstrip(":")
        raise InputError(
            f"cannot open the microphone ({reason}); choose a --device from tonewise listen --list-devices"
        ) from error
    with closing(stream):
        yield LiveInput(name, rate, read_blocks())


def list_microphones() -> list[Microphone]:
    """Return PortAudio's description of each input device."""
    sounddevice = _import_sounddevice()
    microphones = [
        {
            **device,
            "is_default": device["index"] == sounddevice.default.device["input"],
            "host_api_name": sounddevice.query_hostapis(device["hostapi"])["name"],
        }
        for device in sounddevice.query_devices()
        if device["max_input_channels"]
    ]
    if not microphones:
        raise InputError("no microphone found; connect one, or pipe audio into tonewise listen -")
    return microphones


def _import_sounddevice() -> Any:
    try:
        import sounddevice
    except OSError as error:
        raise TonewiseError(
            "microphone input requires PortAudio; on Debian or Ubuntu, run apt install libportaudio2"
        ) from error
    return sounddevice
