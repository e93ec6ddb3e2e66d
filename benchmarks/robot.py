"""Benchmark the robot's reaction latency, from the end of speech to each NAOqi call on the simulator."""

import queue
import statistics
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from common import SAMPLE_RATE, create_parser, print_header, print_row

# isort: split
from tonewise import Recognizer
from tonewise.apps.robot.bridge import Bridge
from tonewise.apps.robot.reactions import read_reactions
from tonewise.apps.robot.simulator import LogRecord, SimulatedSpeaker, Simulator
from tonewise.apps.robot.simulator.environment import BUFFER_SAMPLES
from tonewise.runtime.vad.segmenter import VadOptions

TARGET_LATENCY_S = 1
TIME_BUDGET_S = 40
REACTION_TIMEOUT_S = 10
ECHO_DECAY_S = 0.5
STEP_BY_CALL = {
    "ALLeds.fadeRGB": "eyes",
    "ALMotion.setAngles": "first movement",
    "ALTextToSpeech.say": "phrase",
}


def get_call_times(records: list[LogRecord], call: str) -> list[float]:
    return [record["timestamp"] for record in records if record.get("call") == call]


def compute_latencies(records: list[LogRecord], speech_end_s: float) -> dict[str, float]:
    """Return the seconds from the end of speech to the first call of each reaction step that occurred."""
    first_buffer_time = next(record["timestamp"] for record in records if "playing" in record)
    speech_end_time = first_buffer_time - BUFFER_SAMPLES / SAMPLE_RATE + speech_end_s
    reaction_time = get_call_times(records, "ALLeds.fadeRGB")[0]
    latencies_s = {}
    for call, step in STEP_BY_CALL.items():
        if timestamps := [
            timestamp for timestamp in get_call_times(records, call) if timestamp > reaction_time - 0.1
        ]:
            latencies_s[step] = timestamps[0] - speech_end_time
    return latencies_s


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("--model", type=Path)
    parser.add_argument(
        "--clips",
        type=int,
        default=10,
        help=f"the maximum number of clips; also stops after {TIME_BUDGET_S} s",
    )
    options = parser.parse_args()
    paths = [path for path in options.data if path.match("??a0[24][WFN]?.*")][: options.clips]

    recognizer = Recognizer(options.model, threads=1)
    reactions = replace(read_reactions(None, recognizer.labels), cooldown_s=0)
    records: list[LogRecord] = []
    events: queue.Queue[object] = queue.Queue()
    latencies_by_step: dict[str, list[float]] = {step: [] for step in STEP_BY_CALL.values()}
    deadline = time.monotonic() + TIME_BUDGET_S
    with closing(Simulator(on_record=records.append)) as simulator, ThreadPoolExecutor(1) as pool:
        bridge = Bridge(
            robot_address=simulator.address,
            recognizer=recognizer,
            reactions=reactions,
            on_event=events.put,
            on_notice=lambda notice: print(notice, file=sys.stderr),
        )
        bridge_future = pool.submit(bridge.run)
        try:
            for index, path in enumerate(paths):
                if time.monotonic() > deadline:
                    break
                speech_end_s = next(iter(recognizer.timeline(path))).end - VadOptions().speech_pad_ms / 1000
                records.clear()
                # The speaker's direction changes every second clip.
                simulator.play_recording(path, SimulatedSpeaker(yaw_deg=40 if index // 2 % 2 else -20))
                events.get(timeout=REACTION_TIMEOUT_S)
                # The eye LEDs are restored when the gesture and the phrase have finished.
                while not get_call_times(records, "ALLeds.setIntensity"):
                    if bridge_future.done() or time.monotonic() > deadline + REACTION_TIMEOUT_S:
                        sys.exit(f"the reaction to {path.name} did not finish")
                    time.sleep(0.05)
                time.sleep(ECHO_DECAY_S)
                for step, latency_s in compute_latencies(records, speech_end_s).items():
                    latencies_by_step[step].append(latency_s)
        finally:
            bridge.stop_requested.set()
        bridge_future.result()

    print_header("Latency from the end of speech", "Median s", "Max s", "Reactions")
    for step, latencies_s in latencies_by_step.items():
        if latencies_s:
            print_row(
                step, f"{statistics.median(latencies_s):.2f}", f"{max(latencies_s):.2f}", len(latencies_s)
            )
    if (max_latency_s := max(latencies_by_step["eyes"])) > TARGET_LATENCY_S:
        sys.exit(f"reaction latency must be at most {TARGET_LATENCY_S} s, got {max_latency_s:.2f} s")


if __name__ == "__main__":
    main()
