import csv
import json

from tests.runtime.formats.results import LABELS, make_analysis, make_span
from tonewise.runtime.formats import FORMATS
from tonewise.runtime.inference.summary import PeakSegment, summarize_analyses
from tonewise.runtime.types import Span


def make_analyses():
    neutral_spans = [make_span(index * 5, index * 5 + 4, "neutral", 0.9) for index in range(200)]
    return [
        make_analysis(name="silent"),
        make_analysis(*neutral_spans, name="neutral"),
        make_analysis(make_span(0, 0.3, "angry", 0.99), name="short"),
        make_analysis(make_span(0, 4, "angry", 0.55), make_span(5, 9, "sad", 0.7), name="moderate"),
        make_analysis(*neutral_spans, make_span(1000, 1003, "angry", 0.9), name="peak"),
    ]


def test_ranks_by_peak_strength():
    summaries = summarize_analyses(make_analyses(), sort="angry")
    assert [summary.file for summary in summaries] == [
        "peak.wav",
        "moderate.wav",
        "short.wav",
        "neutral.wav",
        "silent.wav",
    ]
    assert summaries[0].moments == [PeakSegment(1000, 1003, 0.9)]
    assert summaries[3].moments == []


def test_ranks_by_requested_emotion():
    assert summarize_analyses(make_analyses(), sort="sad")[0].file == "moderate.wav"


def test_shares_are_fractions_of_speech_time():
    [summary] = summarize_analyses(
        [make_analysis(make_span(0, 1), make_span(2, 5, "sad"), Span(6, 9))], sort="angry"
    )
    assert (summary.speech_s, list(summary.shares.items())) == (4, [("sad", 0.75), ("angry", 0.25)])


def test_summarizes_every_track():
    spans = make_span(0, 2, "sad", channel=0, speaker="ann"), make_span(2, 4, channel=0, speaker="bob")
    summaries = summarize_analyses([make_analysis(*spans, channels=range(2))], sort="angry")
    assert [(*summary.track, summary.speech_s) for summary in summaries] == [
        (0, "bob", 2),
        (0, "ann", 2),
        (1, None, 0),
    ]


def test_omits_failed_input():
    assert summarize_analyses([make_analysis(error_message="not audio")], sort="angry") == []


def test_summary_formats_are_consistent():
    spans = [
        make_span(index * 2, index * 2 + 2, "angry", probability)
        for index, probability in enumerate([0.6, 0.9, 0.5, 0.7])
    ]
    summaries = summarize_analyses([make_analysis(*spans), make_analysis(name="=silent")], sort="angry")
    text_by_format = {
        name: "".join(FORMATS[name].format_summary(summaries, LABELS)) for name in ["json", "jsonl", "csv"]
    }
    records = json.loads(text_by_format["json"])["summary"]
    assert records == list(map(json.loads, text_by_format["jsonl"].splitlines()))
    assert [segment["start"] for segment in records[0]["moments"]] == [2, 6, 0]
    angry_row, no_speech_row = csv.DictReader(text_by_format["csv"].splitlines())
    assert [angry_row[key] for key in ["speech", "strength", "share_angry", "moment2_end"]] == [
        "8.0",
        "0.9",
        "1.0",
        "8",
    ]
    assert [no_speech_row[key] for key in ["file", "speech", "moment3_strength"]] == [
        "'=silent.wav",
        "0.0",
        "",
    ]
