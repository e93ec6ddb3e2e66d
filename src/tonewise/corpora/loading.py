"""Parallel decoding of utterances, with few waveforms in memory at a time."""

from collections.abc import Callable, Sequence

from tonewise.corpora.utterance import Skipped, Utterance
from tonewise.runtime.audio.recording import read_audio
from tonewise.runtime.audio.waveform import Samples
from tonewise.runtime.errors import InputError
from tonewise.runtime.utils.parallel import map_in_threads
from tonewise.runtime.utils.progress import ProgressCallback, ignore_progress


def map_utterances[Result](
    function: Callable[[Samples], Result],
    utterances: Sequence[Utterance],
    *,
    task: str,
    threads: int | None = None,
    progress: ProgressCallback = ignore_progress,
) -> tuple[list[tuple[Utterance, Result]], list[Skipped]]:
    """Apply `function` to each waveform. Return (utterance, result) pairs and the undecodable utterances."""

    def process_utterance(utterance: Utterance) -> tuple[Utterance, Result] | Skipped:
        location = f"{utterance.path}{utterance.location_suffix}"
        try:
            samples = read_audio(utterance.path, start=utterance.start, end=utterance.end)
        except InputError as error:
            return Skipped(location, str(error).removeprefix(f"{utterance.path}: "))
        if not len(samples):
            return Skipped(location, "the segment contains no samples")
        return utterance, function(samples)

    results: list[tuple[Utterance, Result]] = []
    skipped: list[Skipped] = []
    for completed_count, result in enumerate(map_in_threads(process_utterance, utterances, threads), 1):
        if isinstance(result, Skipped):
            skipped.append(result)
        else:
            results.append(result)
        progress(task, completed_count, len(utterances))
    return results, skipped
