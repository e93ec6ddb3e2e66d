"""Benchmark `tonewise serve` on loopback: span latency under concurrent streams, and HTTP overhead.

The clients run on the same machine, so they compete with the server for CPU time.
"""

import asyncio
import json
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection
from itertools import cycle

from common import create_parser, encode_pcm16, encode_wav, post_wav, print_header, print_row, run_server

# isort: split
import numpy as np
import psutil
from websockets.asyncio.client import connect

from tonewise import Recognizer
from tonewise.runtime.audio.recording import read_audio
from tonewise.runtime.audio.waveform import SAMPLE_RATE, Samples

TimeRanges = list[tuple[float, float]]  # The start of each utterance and the end of its speech, in seconds.

FRAME_SAMPLES = 320  # Clients send 20 ms per message.
SILENCE_S = 1  # Between utterances.
SPEECH_RANGE_DB = 30  # Speech ends at the last frame whose power is within this range of the peak.
TARGET_LATENCY_S = 0.6
MAX_BACKLOG_S = 1
TARGET_THROUGHPUT_RATIO = 0.7


def concatenate_utterances(clips: Iterator[Samples], min_duration_s: float) -> tuple[Samples, TimeRanges]:
    chunks, time_ranges, offset_s = [], [], 0.0
    while offset_s < min_duration_s:
        clip = next(clips)
        frames = clip[: len(clip) // FRAME_SAMPLES * FRAME_SAMPLES].reshape(-1, FRAME_SAMPLES)
        power = np.square(frames).sum(axis=1)
        frame_count = int(np.flatnonzero(power > power.max() / 10 ** (SPEECH_RANGE_DB / 10))[-1]) + 1
        time_ranges.append((offset_s, offset_s + frame_count * FRAME_SAMPLES / SAMPLE_RATE))
        chunks.append(np.pad(clip, (0, SILENCE_S * SAMPLE_RATE)))
        offset_s += len(chunks[-1]) / SAMPLE_RATE
    return np.concatenate(chunks), time_ranges


async def stream_audio(
    address: str, pcm: bytes, time_ranges: TimeRanges, delay_s: float
) -> tuple[list[float], float]:
    """Stream in real time. Return the latency of each utterance's last span, and the final backlog."""
    await asyncio.sleep(delay_s)
    async with connect(f"ws://{address}/v1/stream", proxy=None) as socket:
        start_time = time.monotonic()

        async def send_frames() -> None:
            for byte_offset in range(0, len(pcm), 2 * FRAME_SAMPLES):
                frame_end_s = (byte_offset / 2 + FRAME_SAMPLES) / SAMPLE_RATE
                # A live client can send a frame only after capturing all of it.
                await asyncio.sleep(start_time + frame_end_s - time.monotonic())
                await socket.send(pcm[byte_offset : byte_offset + 2 * FRAME_SAMPLES])
            await socket.send("finish")

        send_task = asyncio.create_task(send_frames())
        arrivals = [(json.loads(message), time.monotonic() - start_time) async for message in socket]
        backlog_s = time.monotonic() - start_time - len(pcm) / 2 / SAMPLE_RATE
        await send_task
    latencies_s = [
        max(
            (
                arrival_s - end_s
                for span, arrival_s in arrivals
                if span["start"] < end_s and span["end"] > start_s
            ),
            default=np.inf,
        )
        for start_s, end_s in time_ranges
    ]
    return latencies_s, backlog_s


async def benchmark_streams(
    address: str, server: psutil.Process, clips: Iterator[Samples], stream_count: int, duration_s: float
) -> None:
    streams = []
    for index in range(stream_count):
        samples, time_ranges = concatenate_utterances(clips, duration_s)
        streams.append(stream_audio(address, encode_pcm16(samples), time_ranges, 2 * index / stream_count))
    server.cpu_percent()  # Starts the measurement interval.
    results = await asyncio.wait_for(asyncio.gather(*streams), 2 * duration_s + 15)
    latencies_s = np.concatenate([stream_latencies_s for stream_latencies_s, _ in results])
    median_s, p95_s = np.percentile(latencies_s, [50, 95], method="higher")
    print_row(
        stream_count,
        len(latencies_s),
        f"{median_s:.2f}",
        f"{p95_s:.2f}",
        f"{latencies_s.max():.2f}",
        sum(backlog_s > MAX_BACKLOG_S for _, backlog_s in results),
        f"{server.cpu_percent():.0f}%",
        f"{server.memory_info().rss / 1e6:.0f}",
    )


def measure_throughput(
    analyze_wav: Callable[[bytes], object], wavs: list[bytes], worker_count: int, duration_s: float
) -> float:
    """Return the seconds of audio processed per wall-clock second."""
    start_time = time.monotonic()

    def run_worker(first_index: int) -> float:
        processed_s, wav_cycle = 0.0, cycle(wavs[first_index:] + wavs[:first_index])
        while time.monotonic() < start_time + duration_s:
            analyze_wav(wav := next(wav_cycle))
            processed_s += len(wav) / 2 / SAMPLE_RATE
        return processed_s

    with ThreadPoolExecutor(worker_count) as pool:
        return sum(pool.map(run_worker, range(worker_count))) / (time.monotonic() - start_time)


def benchmark_uploads(
    address: str, recognizer: Recognizer, name: str, wavs: list[bytes], duration_s: float
) -> None:
    thread_state = threading.local()

    def send_request(wav: bytes) -> object:
        if not hasattr(thread_state, "connection"):
            thread_state.connection = HTTPConnection(address, timeout=30)
        return post_wav(thread_state.connection, wav)

    in_process_throughput = measure_throughput(
        lambda wav: list(recognizer.timeline(wav, threads=1)), wavs, recognizer.threads, duration_s
    )
    http_throughput = measure_throughput(send_request, wavs, 2 * recognizer.threads, duration_s)
    ratio = http_throughput / in_process_throughput
    print_row(name, f"{in_process_throughput:.0f}", f"{http_throughput:.0f}", f"{ratio:.0%}")


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument(
        "--streams", type=int, nargs="+", default=[10, 50, 100], help="concurrent stream counts"
    )
    parser.add_argument("--seconds", type=float, default=12, help="the duration of each stream")
    options = parser.parse_args()
    clips, recognizer = [read_audio(path) for path in options.data[::4]], Recognizer()
    clip_cycle = cycle(clips)

    with run_server() as (address, process_id):
        print(f"\n{recognizer.threads} cores. Seconds from the end of speech to its final span; the target")
        print(f"is {TARGET_LATENCY_S} at p95. A stream is lagging if it ends over {MAX_BACKLOG_S} s late.")
        print_header("Streams", "Utterances", "Median", "p95", "Max", "Lagging", "Server CPU", "Server MB")
        server = psutil.Process(process_id)
        for stream_count in options.streams:
            asyncio.run(benchmark_streams(address, server, clip_cycle, stream_count, options.seconds))

        print(f"\nTimes real time, on all cores. The target ratio is {TARGET_THROUGHPUT_RATIO:.0%}.")
        print_header("Recordings", "In process", "HTTP", "Ratio")
        workloads = {
            "one utterance": list(map(encode_wav, clips)),
            "one minute": [encode_wav(concatenate_utterances(clip_cycle, 60)[0]) for _ in range(4)],
        }
        for name, wavs in workloads.items():
            benchmark_uploads(address, recognizer, name, wavs, options.seconds / 3)


if __name__ == "__main__":
    main()
