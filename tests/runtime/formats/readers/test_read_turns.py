import json
import re
from itertools import chain

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.runtime.formats.turn_files import (
    EXPECTED_TURNS,
    SRT,
    VTT,
    WHISPER_SEGMENTS,
    make_rttm_line,
    write_file,
)
from tonewise.runtime.errors import InputError
from tonewise.runtime.formats.readers import parse_turns, read_turns
from tonewise.runtime.types import Turn


@pytest.mark.parametrize(
    "text", [SRT, VTT, json.dumps({"segments": WHISPER_SEGMENTS}), json.dumps(WHISPER_SEGMENTS[::-1])]
)
@pytest.mark.parametrize(
    "transform",
    [
        lambda text: text,
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: "\n" + text.replace("\n", " \n") + "\n\n",
    ],
)
def test_transcript_preserves_speaker_and_text(tmp_path, text, transform):
    assert read_turns(write_file(tmp_path / "turns.txt", transform(text))) == {"": EXPECTED_TURNS}


def test_parses_srt_without_blank_lines():
    assert parse_turns(SRT.replace("\n\n", "\n")) == {"": EXPECTED_TURNS}


def test_parses_whisper_cpp_milliseconds():
    text = json.dumps({"transcription": [{"offsets": {"from": 500, "to": 2250}, "text": " Hi"}]})
    assert parse_turns(text) == {"": [Turn(0.5, 2.25, text="Hi")]}


def test_parses_transformers_chunks():
    text = json.dumps({"text": " Hi", "chunks": [{"timestamp": [0.5, 2.25], "text": " Hi"}]})
    assert parse_turns(text) == {"": [Turn(0.5, 2.25, text="Hi")]}


@pytest.mark.parametrize("name", ["my call", "call 2", "Voice memo 12 3", "<NA>"])
@pytest.mark.parametrize("ending", [" <NA> <NA>", " <NA>", " 0.9 <NA>", ""])
def test_rttm_recording_id_may_contain_spaces(name, ending):
    text = make_rttm_line(name).replace(" <NA> <NA>\n", ending)
    assert parse_turns(text) == {name.replace(" ", "_"): [Turn(0.5, 2.25, "ann")]}


def test_rttm_is_grouped_by_recording_and_sorted():
    text = ";; comment\nSPKR-INFO a 1 <NA> <NA> <NA> unknown ann <NA>\n\n"
    text += make_rttm_line("a", start=4, speaker="Ann Lee") + "\ufeff" + make_rttm_line("b", speaker="<NA>")
    text += make_rttm_line("a").replace(" ", "\t").removesuffix("\t<NA>\n")
    assert parse_turns(text) == {
        "a": [Turn(0.5, 2.25, "ann"), Turn(4, 5.75, "Ann Lee")],
        "b": [Turn(0.5, 2.25)],
    }


@pytest.mark.parametrize(
    ("channel_fields", "expected_channels"),
    [
        ("11", [None, None]),
        ("00", [None, None]),
        ("12", [0, 1]),
        ("01", [0, 1]),
        ("AB", [0, 1]),
        ("22", [1, 1]),
    ],
)
def test_normalizes_rttm_channels(channel_fields, expected_channels):
    turns = parse_turns("".join(make_rttm_line(channel=channel) for channel in channel_fields))["call"]
    assert [turn.channel for turn in turns] == expected_channels


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        (make_rttm_line() + make_rttm_line(start="1,234"), "line 2: invalid time '1,234'"),
        (make_rttm_line(start="nan"), "line 1: invalid time 'nan'"),
        (make_rttm_line(start=-1), "line 1: invalid time '-1'"),
        (make_rttm_line() + "SPEAKER call 1 3.", "line 2: expected an RTTM record"),
        ("start,end\n1,2\n", "line 1: expected an RTTM record"),
        (SRT.replace("01:00:02,500", "01:00"), "line 7: end must not precede start"),
        (SRT.replace("01:00:02,500", "soon"), "line 7: expected a cue timing"),
        (SRT.replace("01:00:01,000", "O1:00:01,000"), "line 7: expected a cue timing"),
        ('{"segments": [', "invalid JSON"),
        ('{"text": "Hello"}', "expected a JSON array"),
        ('[{"start": 1}]', "segment 1: expected an object"),
        ('[{"start": 1, "end": null}]', "segment 1: invalid time 'None'"),
    ],
)
def test_error_names_file_and_location(tmp_path, text, expected_message):
    with pytest.raises(InputError, match=f"invalid.txt: .*{expected_message}"):
        read_turns(write_file(tmp_path / "invalid.txt", text))


VALID_TEXTS = {"srt": SRT, "vtt": VTT, "rttm": make_rttm_line(), "json": json.dumps(WHISPER_SEGMENTS)}


def parse_corrupted(text, offset, replacement):
    """Replace two characters at `offset`. Return the validated turns, or None if the text is rejected."""
    try:
        turns_by_recording = parse_turns(text[:offset] + replacement + text[offset + 2 :])
    except InputError:
        return None
    turns = list(chain.from_iterable(turns_by_recording.values()))
    assert all(0 <= turn.start <= turn.end for turn in turns)
    return turns


@given(st.sampled_from(list(VALID_TEXTS.values())), st.integers(0, 150), st.text(max_size=3))
def test_corrupt_text_gives_valid_turns_or_input_error(text, offset, replacement):
    assert parse_corrupted(text, offset, text[offset : offset + 2])  # The unmodified text has turns.
    parse_corrupted(text, offset, replacement)


@pytest.mark.parametrize("text", VALID_TEXTS.values(), ids=VALID_TEXTS)
def test_corruption_is_rejected_selectively(text):
    assert parse_corrupted(text, text.index("ann"), "xy")[0].speaker == "xyn"
    start_offset = re.search(r"0\.5|00,500", text).start()
    assert parse_corrupted(text, start_offset, "xy") is None


def test_read_turns_accepts_string_path(tmp_path):
    assert read_turns(str(write_file(tmp_path / "call.srt", SRT))) == {"": EXPECTED_TURNS}
