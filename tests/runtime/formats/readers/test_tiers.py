"""TextGrid files as Praat itself writes them, and ELAN files."""

from contextlib import suppress

import pytest

from tonewise.runtime.errors import InputError
from tonewise.runtime.formats.readers import parse_turns, read_turns
from tonewise.runtime.formats.turn_index import TurnIndex
from tonewise.runtime.types import Turn

PRAAT_COMMANDS = ["Save as text file", "Save as short text file"]
WORDS = [(1, 1.5, "good"), (1.5, 2, "morning"), (2, 4, "sil"), (4, 5, "bye")]
PHONES = [(1, 1.1, "g"), (1.1, 1.2, "U")]


def save_textgrid(path, tiers, command=PRAAT_COMMANDS[0]):
    call = pytest.importorskip("parselmouth").praat.call
    textgrid = call("Create TextGrid", 0, 7, "bell", "bell")
    call(textgrid, "Insert point", 1, 2, "ring")
    for number, (name, intervals) in enumerate(tiers.items(), 2):
        call(textgrid, "Insert interval tier", number, name)
        for time_s in {time_s for start, end, _ in intervals for time_s in (start, end)} - {7}:
            call(textgrid, "Insert boundary", number, time_s)
        for start, _, label in intervals:
            call(
                textgrid,
                "Set interval text",
                number,
                call(textgrid, "Get interval at time", number, start),
                label,
            )
    call(textgrid, command, str(path))
    return path


@pytest.mark.parametrize("command", PRAAT_COMMANDS)
def test_reads_utf16_textgrid(tmp_path, command):
    tiers = {"Zoë": [(5e-5, 3, 'Déjà "vu"\n你好')], "Empty": [], "Bo": [(2, 7, "Go")]}
    path = save_textgrid(tmp_path / "call.TextGrid", tiers, command)
    assert path.read_bytes().startswith(b"\xfe\xff")
    expected = [Turn(5e-5, 3, "Zoë", 'Déjà "vu" 你好'), Turn(2, 7, "Bo", "Go")]
    assert read_turns(path) == {"": expected}
    assert TurnIndex(tmp_path, ["call.wav"]).get_turns("call.wav") == expected


@pytest.mark.parametrize("command", PRAAT_COMMANDS)
def test_truncated_textgrid_never_loses_turns(tmp_path, command):
    tiers = {"Ann": [(1, 3, "a b")], "Bo": [(4, 7, "c d")]}
    text = save_textgrid(tmp_path / "call.TextGrid", tiers, command).read_text().rstrip()
    expected = {"": [Turn(1, 3, "Ann", "a b"), Turn(4, 7, "Bo", "c d")]}
    assert parse_turns(text) == expected
    for length in range(1, len(text)):
        with suppress(InputError):
            assert parse_turns(text[:length]) == expected


@pytest.mark.parametrize(
    ("tiers", "expected"),
    [
        ({"words": WORDS, "phones": PHONES}, [Turn(1, 2, None, "good morning"), Turn(4, 5, None, "bye")]),
        ({"Ann - phones": PHONES, "Ann - words": WORDS[:2]}, [Turn(1, 2, "Ann", "good morning")]),
        ({"Ann emotion": [(1, 3, "sad")], "Ann text": [(1, 3, "Hi")]}, [Turn(1, 3, "Ann", "Hi")]),
        ({"Speaker 1": [(1, 3, "Hi")], "comments": [(1, 2, "door")]}, [Turn(1, 3, "Speaker 1", "Hi")]),
        (
            {"words": WORDS, "speaker": [(1, 3, "Ann"), (4, 6, "Bo")]},
            [Turn(1, 3, "Ann", "good morning"), Turn(4, 6, "Bo", "bye")],
        ),
    ],
)
def test_selects_tiers_by_name(tmp_path, tiers, expected):
    assert read_turns(save_textgrid(tmp_path / "call.TextGrid", tiers)) == {"": expected}


ELAN = """<?xml version="1.0" encoding="UTF-8"?>
<ANNOTATION_DOCUMENT FORMAT="3.0" VERSION="3.0">
<HEADER TIME_UNITS="milliseconds">
  <MEDIA_DESCRIPTOR MIME_TYPE="video/mp4" MEDIA_URL="call.mp4" TIME_ORIGIN="9000"/>
  <MEDIA_DESCRIPTOR MIME_TYPE="audio/x-wav" MEDIA_URL="call.wav" TIME_ORIGIN="500"/>
</HEADER>
<TIME_ORDER>
  <TIME_SLOT TIME_SLOT_ID="ts1" TIME_VALUE="500"/><TIME_SLOT TIME_SLOT_ID="ts2" TIME_VALUE="2500"/>
</TIME_ORDER>
<TIER TIER_ID="ref@A" PARTICIPANT="Zoë" LINGUISTIC_TYPE_REF="a"><ANNOTATION>
  <ALIGNABLE_ANNOTATION ANNOTATION_ID="a1" TIME_SLOT_REF1="ts1" TIME_SLOT_REF2="ts2">
  <ANNOTATION_VALUE>001</ANNOTATION_VALUE></ALIGNABLE_ANNOTATION></ANNOTATION></TIER>
<TIER TIER_ID="tx@A" PARENT_REF="ref@A" LINGUISTIC_TYPE_REF="b"><ANNOTATION>
  <REF_ANNOTATION ANNOTATION_ID="a2" ANNOTATION_REF="a1">
  <ANNOTATION_VALUE>R&amp;D café</ANNOTATION_VALUE></REF_ANNOTATION></ANNOTATION></TIER>
<TIER TIER_ID="French" PARENT_REF="ref@A" LINGUISTIC_TYPE_REF="b"><ANNOTATION>
  <REF_ANNOTATION ANNOTATION_ID="a3" ANNOTATION_REF="a1">
  <ANNOTATION_VALUE>Salut</ANNOTATION_VALUE></REF_ANNOTATION></ANNOTATION></TIER>
<TIER TIER_ID="Bo" LINGUISTIC_TYPE_REF="a"><ANNOTATION>
  <ALIGNABLE_ANNOTATION ANNOTATION_ID="a4" TIME_SLOT_REF1="ts1" TIME_SLOT_REF2="ts2">
  <ANNOTATION_VALUE/></ALIGNABLE_ANNOTATION></ANNOTATION></TIER>
</ANNOTATION_DOCUMENT>
"""


def test_reads_elan_with_dependent_tiers_and_time_origin():
    assert parse_turns(ELAN) == {"": [Turn(1, 3, "Zoë", "R&D café"), Turn(1, 3, "Bo")]}


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        (ELAN[:600], "invalid ELAN file"),
        (ELAN.replace(' TIME_VALUE="2500"', ""), "annotation 'a1' of tier 'ref@A' has no time"),
        ('<?xml version="1.0"?><tt/>', "expected the XML root element ANNOTATION_DOCUMENT, got 'tt'"),
    ],
)
def test_rejects_invalid_elan(text, expected_message):
    with pytest.raises(InputError, match=expected_message):
        parse_turns(text)


def test_cyclic_elan_reference_is_ignored():
    text = ELAN.replace('ANNOTATION_REF="a1"', 'ANNOTATION_REF="a2"').replace("ref@A", "A")
    assert parse_turns(text) == {"": [Turn(1, 3, "Zoë", "001"), Turn(1, 3, "Bo")]}
