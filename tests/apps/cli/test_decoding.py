"""Containers, headerless audio and directory scans, through the command line."""

import base64
import json
import re
import shutil

import pytest

from tonewise import AnalysisOptions, analyze_files
from tonewise.batch.journal import open_journal


@pytest.fixture
def cases(data):
    return data.parent / "cases" / "audio"


def list_fields(result, *names):
    assert result.status == 0
    return [tuple(record[name] for name in names) for record in result.records]


@pytest.mark.parametrize(
    "name", ["inverted.wav", "big_endian.wav", "stale_header.wav", "default_track_second.mp4"]
)
def test_finds_both_sentences(run, cases, name):
    assert list_fields(run("analyze --format jsonl", cases / name), "emotion") == [("neutral",), ("angry",)]


def test_turns_follow_video_time(run, cases):
    result = run(
        "analyze --format jsonl", cases / "audio_offset.mkv", "--segments", cases / "audio_offset.srt"
    )
    assert list_fields(result, "emotion") == [("neutral",), ("angry",)]


def test_stream_options(run, cases):
    result = run("analyze --format jsonl --split-channels", cases / "two_tracks.mka")
    assert list_fields(result, "channel", "emotion") == [(0, "neutral"), (1, "angry")]
    assert result.stderr_lines == []
    assert list_fields(
        run("analyze --format jsonl --audio-stream 1", cases / "two_tracks.mka"), "emotion"
    ) == [("angry",)]
    assert "has 2 audio streams" in run("analyze", cases / "two_tracks.mka").stderr_lines[0]


@pytest.mark.parametrize("file_count", [1, 2])
def test_splitting_mono_prints_a_notice(run, save, file_count):
    result = run("analyze --split-channels", *(save(f"{index}.wav") for index in range(file_count)))
    assert result.status == 0
    assert sum("has one channel" in line for line in result.stderr_lines) == file_count


@pytest.mark.parametrize("name", ["mixed_directory", "telephony"])
def test_directory_has_six_recordings(run, cases, name):
    records = list_fields(run("analyze --format jsonl", cases / name), "file", "emotion")
    assert len({file for file, emotion in records if emotion == "neutral"}) == 6
    assert sum(emotion == "angry" for _, emotion in records) == (6 if name == "telephony" else 5)


@pytest.mark.parametrize("command", ["analyze", "features"])
def test_reports_skipped_files(run, save, tmp_path, command):
    save("calls/a.wav")
    for name in ("b.txt", "c.TXT", "d", "e.raw"):
        (tmp_path / "calls" / name).write_bytes(bytes(8000))
    assert (
        "skipped 4 other files (2 .txt, 1 without extension, 1 .raw)" in run(command, "calls").stderr_lines[0]
    )
    result = run(command, "calls", "--encoding", "pcm16", "--sample-rate", 8000)
    assert result.status == 0 and "skipped 3 other files" in result.stderr_lines[0]


def test_html_pages_use_the_stated_encoding(run, cases):
    for name in ("a.bin", "b.bin"):
        shutil.copy(cases / "telephony/call.alaw", name)
    result = run("analyze a.bin b.bin --encoding alaw --format html")
    pages = [json.loads(text) for text in re.findall(r'class="recording"[^>]*>(.*?)</script>', result.stdout)]
    assert [len(base64.b64decode(page["peaks"][0])) for page in pages] == [700, 700]


def test_invalid_encoding_options_are_usage_errors(run, save):
    result = run("analyze --encoding pcm16", save("a.wav"))
    assert result.status == 2 and "requires a sample rate" in result.stderr_lines[0]


def test_journal_distinguishes_decoding_options(recognizer, tmp_path):
    (path := tmp_path / "call.sln").write_bytes(bytes(32000))
    settings = [{}, {"encoding": "alaw"}, {"sample_rate": 16000}, {"channels": 4}, {"audio_stream": 1}]
    with open_journal(tmp_path / "out.csv") as journal:
        durations_s = [
            analysis.duration_s
            for fields in settings
            for analysis in analyze_files(
                path, AnalysisOptions(**fields), recognizer=recognizer, journal=journal, fork=True
            )
        ]
    assert durations_s == [2, 4, 1, 0.5, 0]
