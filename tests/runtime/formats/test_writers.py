import csv
import io
import json
from itertools import count, islice

import av
import parselmouth
import pytest
from hypothesis import given
from hypothesis import strategies as st
from parselmouth.praat import call
from pyannote.database.util import load_rttm

from tests.runtime.formats.results import LABELS, make_analysis, make_span
from tonewise.runtime.formats import FORMATS, encode_utf8
from tonewise.runtime.formats.csv import escape_formula
from tonewise.runtime.formats.readers import parse_turns
from tonewise.runtime.types import Span, Turn

SPECIAL_TEXT = 'Zoë said "no" <b> & -->\n\nleft,\tthen'


def format_analyses(name, *analyses):
    return "".join(FORMATS[name].format_spans(analyses, LABELS))


def read_with_praat(text, directory):
    """Return the (start, end, label) intervals by tier name."""
    path = directory / "result.TextGrid"
    path.write_bytes(encode_utf8(text))
    textgrid = parselmouth.read(str(path))
    queries = ["Get start time of interval", "Get end time of interval", "Get label of interval"]
    return {
        call(textgrid, "Get tier name", tier): [
            tuple(call(textgrid, query, tier, index) for query in queries)
            for index in range(1, call(textgrid, "Get number of intervals", tier) + 1)
        ]
        for tier in range(1, call(textgrid, "Get number of tiers") + 1)
    }


@pytest.mark.parametrize("span_count", [0, 1, 3])
def test_json_and_jsonl_round_trip(span_count):
    spans = [make_span(index, index + 1, text=SPECIAL_TEXT + "\u2028") for index in range(span_count)]
    expected = [span.to_dict() for span in spans]
    assert json.loads(format_analyses("json", make_analysis(*spans))) == {"spans": expected}
    assert list(map(json.loads, format_analyses("jsonl", make_analysis(*spans)).splitlines())) == expected


@pytest.mark.parametrize(
    "name", [name for name, output_format in FORMATS.items() if not output_format.single_recording]
)
def test_multi_recording_formats_are_lazy(name):
    counter = count()
    infinite_analyses = (make_analysis(make_span(0, 1)) for _ in counter)
    assert len(list(islice(FORMATS[name].format_spans(infinite_analyses, LABELS), 5))) == 5
    assert next(counter) <= 6


@pytest.mark.parametrize("name", FORMATS)
def test_escapes_surrogates_in_names(name):
    text = format_analyses(
        name, make_analysis(make_span(0, 1, file="caf\udce9.wav", speaker="\udce9"), name="caf\udce9")
    )
    assert "\\udce9" in encode_utf8(text).decode()


def test_csv_has_column_per_class():
    spans = make_span(3.25, 6.1, speaker="a\rb", channel=0, text=SPECIAL_TEXT), Span(7, 8, file="call.wav")
    speech_row, no_speech_row = csv.DictReader(
        io.StringIO(format_analyses("csv", make_analysis(*spans)), newline="")
    )
    assert speech_row == {
        **{"file": "call.wav", "start": "3.25", "end": "6.1", "channel": "0", "speaker": "a\rb"},
        **{"emotion": "angry", "confidence": "0.8", "uncertain": "false", "text": SPECIAL_TEXT},
        **{"p_angry": "0.8", "p_neutral": "0.1", "p_sad": "0.1", "arousal": "", "valence": ""},
    }
    assert no_speech_row["emotion"] == no_speech_row["confidence"] == no_speech_row["p_angry"] == ""


def test_csv_appends_dimensions_as_numbers():
    assert format_analyses("csv", make_analysis(make_span(0, 1, arousal=0.0, valence=-0.5))).splitlines() == [
        "file,start,end,channel,speaker,emotion,confidence,uncertain,"
        "p_angry,p_neutral,p_sad,text,arousal,valence",
        "call.wav,0,1,,,angry,0.8,false,0.8,0.1,0.1,,0.0,-0.5",
    ]


def test_json_has_dimensions_or_null():
    text = format_analyses("json", make_analysis(make_span(0, 1, arousal=0.0, valence=-0.5), Span(1, 2)))
    assert [(span["arousal"], span["valence"]) for span in json.loads(text)["spans"]] == [
        (0, -0.5),
        (None, None),
    ]


def test_html_embeds_tracks_with_dimensions():
    text = format_analyses("html", make_analysis(make_span(0, 1, arousal=0.25, valence=-0.5)))
    recording = json.loads(text.rpartition('.wav">')[2].removesuffix("</script>\n"))
    assert recording.keys() >= {"mp3Chunks", "error", "colors"}
    [span] = recording["tracks"][0]["spans"]
    assert (span["arousal"], span["valence"]) == (0.25, -0.5)


@pytest.mark.parametrize("cell", ["=1+1", "+1", "-1+1", "@SUM(A1)", "\t=1", " =1", "\x1b=1", "\uff1d1"])
def test_csv_escapes_formulas(cell):
    text = format_analyses("csv", make_analysis(make_span(0, 1, cell, file=cell, speaker=cell, text=cell)))
    [row] = csv.DictReader(io.StringIO(text))
    assert {row[column][0] for column in ["file", "speaker", "emotion", "text"]} == {"'"}
    assert "\x1b" not in text


@pytest.mark.parametrize("separator", ";\t")
def test_csv_escapes_formulas_after_other_separators(separator):
    text = format_analyses("csv", make_analysis(make_span(0, 1, file=f"a{separator}=1+1{separator}.wav")))
    assert text.splitlines()[1].split(separator)[1] == "'=1+1"


@pytest.mark.parametrize("cell", ["", "-", "call-1.wav", "a=b", "no; never"])
def test_csv_preserves_non_formula_cells(cell):
    assert escape_formula(cell) == cell


def test_rttm_has_ten_fields_for_any_name():
    spans = (
        make_span(3.25, 4.75),
        make_span(5, 5.0004),
        Span(6, 7),
        make_span(8, 9, "very sad", channel=1, speaker="A B"),
    )
    assert format_analyses("rttm", make_analysis(*spans, name="my call")).splitlines() == [
        "SPEAKER my_call 1 3.250 1.500 <NA> <NA> angry <NA> <NA>",
        "SPEAKER my_call 2 8.000 1.000 <NA> A_B very_sad <NA> <NA>",
    ]


def test_pyannote_reads_rttm(tmp_path):
    spans = make_span(3.25, 4.75, speaker="Ann Lee"), make_span(4, 9, "very sad", channel=1), Span(10, 11)
    text = format_analyses(
        "rttm", make_analysis(*spans, name="März/my call"), make_analysis(make_span(0, 1), name="007")
    )
    (path := tmp_path / "result.rttm").write_bytes(encode_utf8(text))
    assert {
        name: [(*segment, label) for segment, _, label in turns.itertracks(yield_label=True)]
        for name, turns in load_rttm(path).items()
    } == {"März/my_call": [(3.25, 4.75, "angry"), (4, 9, "very_sad")], "007": [(0, 1, "angry")]}


def test_audacity_writes_one_line_per_label():
    spans = make_span(5, 6, "sad", channel=0, speaker="ann", text="one\ttwo\nthree"), make_span(3.25, 4.75)
    assert format_analyses("audacity", make_analysis(*spans)).splitlines() == [
        "3.250000\t4.750000\tangry",
        "5.000000\t6.000000\tchannel 0 ann: sad: one two three",
    ]


def test_ffmpeg_reads_webvtt():
    spans = (
        make_span(59.9996, 3601.5, "sad", 0.4, speaker="a>b", text=SPECIAL_TEXT),
        make_span(3.25, 4.75),
        Span(5, 6),
    )
    with av.open(
        io.BytesIO(encode_utf8(format_analyses("vtt", make_analysis(*spans)))), format="webvtt"
    ) as container:
        cues = [
            (packet.pts, packet.pts + packet.duration, bytes(packet).decode())
            for packet in container.demux()
            if packet.size
        ]
    assert cues == [
        (3250, 4750, "angry (0.80)"),
        (60000, 3601500, '<v a&gt;b>sad (0.40, uncertain)\nZoë said "no" &lt;b&gt; &amp; --&gt; left, then'),
    ]


def test_rttm_and_webvtt_parse_as_turns():
    spans = make_span(1, 2, channel=0), make_span(1.5, 3, "sad", channel=1)
    assert parse_turns(format_analyses("rttm", make_analysis(*spans))) == {
        "call": [Turn(1, 2, "angry", channel=0), Turn(1.5, 3, "sad", channel=1)]
    }
    assert parse_turns(format_analyses("vtt", make_analysis(make_span(1, 2, speaker="R&D", text="<b>")))) == {
        "": [Turn(1, 2, "R&D", "angry (0.80) <b>")]
    }


def test_praat_reads_textgrid(tmp_path):
    spans = make_span(0, 2, speaker="ann", text='Zoë said "no"'), make_span(2, 3, "sad", speaker="ann")
    text = format_analyses("textgrid", make_analysis(*spans, make_span(1, 11, speaker="bob")))
    assert read_with_praat(text, tmp_path) == {
        "ann emotion": [(0, 2, "angry"), (2, 3, "sad"), (3, 11, "")],
        "ann text": [(0, 2, 'Zoë said "no"'), (2, 3, ""), (3, 11, "")],
        "bob emotion": [(0, 1, ""), (1, 11, "angry")],
    }


def test_textgrid_dimension_tiers_come_last(tmp_path):
    spans = (
        make_span(0, 2, speaker="ann", text="no", arousal=0.0, valence=-0.5),
        make_span(2, 10, speaker="bob"),
    )
    tiers = read_with_praat(format_analyses("textgrid", make_analysis(*spans)), tmp_path)
    assert list(tiers) == ["ann emotion", "ann text", "bob emotion", "ann arousal", "ann valence"]
    assert tiers["ann arousal"] == [(0, 2, "0.000"), (2, 10, "")]
    assert tiers["ann valence"] == [(0, 2, "-0.500"), (2, 10, "")]


def test_textgrid_has_empty_tier_without_speech(tmp_path):
    assert read_with_praat(format_analyses("textgrid", make_analysis(duration_s=0)), tmp_path) == {
        "emotion": [(0, 0.001, "")]
    }
    text = format_analyses("textgrid", make_analysis(make_span(0, 10, channel=1), channels=range(2)))
    assert read_with_praat(text, tmp_path) == {
        "channel 0 emotion": [(0, 10, "")],
        "channel 1 emotion": [(0, 10, "angry")],
    }


@given(st.lists(st.tuples(st.integers(0, 12), st.integers(0, 5)), max_size=8))
def test_textgrid_preserves_overlapping_spans(tmp_path_factory, intervals):
    text = format_analyses(
        "textgrid", make_analysis(*(make_span(start, start + duration) for start, duration in intervals))
    )
    tiers = read_with_praat(text, tmp_path_factory.getbasetemp())
    actual = [(start, end - start) for tier in tiers.values() for start, end, label in tier if label]
    assert sorted(actual) == sorted((start, duration) for start, duration in intervals if duration)
