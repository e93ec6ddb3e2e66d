"""Analysis of one recording: the entry point that the command line, the server and Python share."""

import io
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import PurePath
from typing import NamedTuple

from tonewise.runtime.audio.headerless import resolve_headerless_format
from tonewise.runtime.audio.recording import AudioSource, DecodingOptions, Recording, validate_audio_stream
from tonewise.runtime.audio.waveform import validate_sample_rate
from tonewise.runtime.errors import InputError, UsageError
from tonewise.runtime.inference.recognizer import Recognizer
from tonewise.runtime.types import Span, Turn
from tonewise.runtime.utils.progress import ProgressCallback, ignore_progress
from tonewise.runtime.utils.text import normalize_nfc

MAX_LISTED_SPEAKERS = 10

BaselineKey = str | int | None  # A speaker's name, a channel index, or None for all other speech.


@dataclass(frozen=True, kw_only=True)
class AnalysisOptions:
    """Settings that affect the results. The defaults leave the recognizer's own settings unchanged.

    Attributes:
        whole: Return one span per recording (or channel) instead of a timeline.
        split_channels: Analyze each channel separately or, in a file with several audio streams, each stream.
        labels: Restrict predictions to this subset of the model's classes.
        self_baseline: Enable or disable online speaker normalization.
        baselines: Enrollment audio (one recording or a list, with at least 2 s of speech in total), keyed
            by a speaker of the turns, by a channel index, or by None for all other speech.
        baseline_sample_rate: Sample rate in Hz of any arrays in `baselines`.
        audio_stream: The index of the audio stream to read. Default: the one flagged as default.
        encoding: The encoding of headerless files and baselines: mulaw, alaw, pcm16, float32, gsm, g722 or
            vox. Default: by suffix. A file that has a header is read by its header.
        sample_rate: Their sample rate in Hz. Required for pcm16 and float32.
        channels: Their number of interleaved channels. Default: 1.
    """

    whole: bool = False
    split_channels: bool = False
    labels: Sequence[str] | None = None
    self_baseline: bool | None = None
    baselines: Mapping[BaselineKey, AudioSource | Sequence[AudioSource]] = field(default_factory=dict)
    baseline_sample_rate: int | None = None
    audio_stream: int | None = None
    encoding: str | None = None
    sample_rate: int | None = None
    channels: int | None = None

    def __post_init__(self) -> None:
        validate_audio_stream(self.audio_stream)
        resolve_headerless_format("", self.encoding, self.sample_rate, self.channels)
        if self.sample_rate is not None:
            validate_sample_rate(self.sample_rate)
        if not isinstance(self.baselines, Mapping):
            raise UsageError(
                "baselines must map a speaker, a channel or None to audio, as in {None: 'hello.wav'}, "
                f"got {type(self.baselines).__name__}"
            )
        for key in self.baselines:
            if isinstance(key, int) and (key < 0 or not self.split_channels):
                raise UsageError(
                    "a channel in baselines must be at least 0 and requires split_channels=True, "
                    f"got channel {key} and split_channels={self.split_channels}"
                )

    @property
    def decoding(self) -> DecodingOptions:
        """The options that say how to read a recording."""
        return DecodingOptions(
            audio_stream=self.audio_stream,
            encoding=self.encoding,
            sample_rate=self.sample_rate,
            channels=self.channels,
        )

    def configure_recognizer(self, recognizer: Recognizer) -> Recognizer:
        """Return a copy of `recognizer` with `labels`, `self_baseline` and `baselines` applied."""
        if self.labels is not None:
            recognizer = recognizer.among(self.labels)
        if self.self_baseline is not None:
            recognizer = recognizer.with_self_baseline(self.self_baseline)
        for key, audio in self.baselines.items():
            recognizer = recognizer.for_speaker(
                audio,
                who=key,
                encoding=self.encoding,
                sample_rate=self.baseline_sample_rate or self.sample_rate,
                channels=self.channels,
            )
        return recognizer

    def validate_speakers(self, turns: Iterable[Turn]) -> None:
        """Raise UsageError unless every speaker in `baselines` occurs in `turns`, which is read lazily."""
        expected = {key for key in self.baselines if isinstance(key, str)}
        seen: set[str] = set()
        speakers = (turn.speaker for turn in turns if turn.speaker)
        while not expected <= seen:
            if (speaker := next(speakers, None)) is None:
                names = ", ".join(sorted(seen)[:MAX_LISTED_SPEAKERS]) or "none"
                suffix = "..." if len(seen) > MAX_LISTED_SPEAKERS else ""
                raise UsageError(
                    f"baseline: the turns have no speaker {min(expected - seen)}; "
                    f"their speakers are: {names}{suffix}"
                )
            seen.add(speaker)


@dataclass
class Analysis:
    """The result for one recording.

    Attributes:
        file: The path as given, or None for audio without a path.
        name: An identifier that is unique in a batch: the RTTM recording id, or an output file's stem.
        spans: A list in time order. With `lazy=True` it is an iterator, and the fields below are final only
            once it is exhausted.
        duration_s: Seconds of audio decoded.
        channels: The channel indices with `split_channels`, otherwise `(None,)`.
        error_message: Why the analysis failed, or None. `spans` then holds those before the failure.
        audio: The source, if it can be decoded again, as the HTML format requires.
        notices: Messages that are not errors: only one channel to split, or unread audio streams.
    """

    file: str | None
    name: str
    spans: Iterable[Span] = ()
    duration_s: float = 0.0
    channels: Sequence[int | None] = (None,)
    error_message: str | None = None
    audio: AudioSource | None = field(default=None, repr=False)
    notices: list[str] = field(default_factory=list)


def analyze_file(
    audio: AudioSource,
    options: AnalysisOptions | None = None,
    *,
    recognizer: Recognizer | None = None,
    turns: Sequence[Turn] | None = None,
    sample_rate: int | None = None,
    filename: str | None = None,
    threads: int | None = None,
    progress: ProgressCallback = ignore_progress,
    lazy: bool = False,
) -> Analysis:
    """Analyze one recording in this process.

    Args:
        audio: A path, a file's bytes, a binary file object, or an array with its `sample_rate`.
        options: Default: `AnalysisOptions()`.
        recognizer: Default: a new one with the default model. Pass one to load the model only once.
        turns: Return one span per turn instead of one per detected speech segment.
        sample_rate: In Hz, if `audio` is an array or a headerless file. It overrides `options.sample_rate`.
        filename: The name in spans and error messages, for audio without a path. Its suffix identifies a
            headerless format.
        threads: Inference threads. Default: the recognizer's.
        progress: Called with a task name, the seconds decoded, and the total seconds or None.
        lazy: Decode only as `spans` is iterated.

    Returns:
        The analysis. A missing or corrupt recording is reported in its `error_message`, not raised.

    Raises:
        UsageError: The options are invalid.
        InputError: A baseline is unreadable or has too little speech.
    """
    options = options or AnalysisOptions()
    options.validate_speakers(turns or ())
    recognizer = options.configure_recognizer(recognizer or Recognizer(progress=progress))
    channel_keys = [key for key in recognizer.classifier.baselines if isinstance(key, int)]
    max_baseline_channel = max(channel_keys, default=0) if options.split_channels else 0

    path = os.fspath(audio) if isinstance(audio, str | os.PathLike) else None
    file = path or filename
    prefix = f"{file}: " if file else ""
    decoding = options.decoding
    if sample_rate is not None:
        decoding["sample_rate"] = sample_rate
    recording = Recording(audio, filename=filename, **decoding)
    analysis = Analysis(file, PurePath(file or "audio").stem, notices=recording.notices)
    if _is_rereadable(audio):
        analysis.audio = recording

    def report_progress(task: str, decoded_s: float, total_s: float | None) -> None:
        analysis.duration_s = timeline.decoded_s
        if options.split_channels and timeline.channel_count:
            analysis.channels = range(timeline.channel_count)
        progress(file or task, decoded_s, total_s)

    timeline = recognizer.timeline(
        recording,
        whole=options.whole,
        split_channels=options.split_channels,
        turns=turns,
        threads=threads,
        progress=report_progress,
    )

    def read_spans() -> Iterator[Span]:
        try:
            yield from (replace(span, file=analysis.file) for span in timeline)
        except InputError as error:  # It already names a path.
            analysis.error_message = str(error) if path else f"{prefix}{error}"

    def merge_channels() -> Iterator[Span]:
        spans = sorted(read_spans(), key=lambda span: (span.start, span.channel))
        if 0 < timeline.channel_count <= max_baseline_channel:
            analysis.duration_s = 0
            analysis.error_message = (
                f"{prefix}has no channel {max_baseline_channel}, for which a baseline was given; "
                f"its channels are 0 to {timeline.channel_count - 1}"
            )
        else:
            yield from spans

    spans = merge_channels() if options.split_channels else read_spans()
    analysis.spans = spans if lazy else list(spans)
    return analysis


def _is_rereadable(audio: AudioSource) -> bool:
    if isinstance(audio, str | os.PathLike):
        return os.path.isfile(audio)  # noqa: PTH113 (Path raises if the parent is unreadable)
    return isinstance(audio, bytes) or (
        isinstance(audio, io.IOBase) and not audio.closed and audio.seekable()
    )


def parse_baseline_key(text: str, *, has_turns: bool, split_channels: bool) -> str | int | None:
    """Interpret a baseline's WHO as a channel index or a speaker. Return None if it can be neither."""
    if split_channels and text.isdecimal() and len(text) < 10:
        return int(text)
    return normalize_nfc(text) if has_turns and text else None  # The turn readers also apply NFC.


class TrackId(NamedTuple):
    """The channel and speaker that a sequence of spans belongs to."""

    channel: int | None
    speaker: str | None

    def __str__(self) -> str:
        return f"{'' if self.channel is None else f'channel {self.channel}'} {self.speaker or ''}".strip()


def group_spans_by_track(
    spans: Iterable[Span], channels: Sequence[int | None] = ()
) -> dict[TrackId, list[Span]]:
    """Group spans in time order. Every index in `channels` gets a track, even without spans."""
    spans_by_track = defaultdict(list)
    for span in sorted(spans, key=lambda span: span.start):
        spans_by_track[TrackId(span.channel, span.speaker)].append(span)
    for channel in set(channels) - {track.channel for track in spans_by_track}:
        spans_by_track[TrackId(channel, None)] = []
    return dict(
        sorted(spans_by_track.items(), key=lambda item: (item[0].channel or 0, item[0].speaker or ""))
    )
