"""The same two turns in each transcript format, and an RTTM builder."""

from tonewise.runtime.types import Turn

EXPECTED_TURNS = [Turn(0.5, 2.25, "ann", "Hello there"), Turn(3601, 3602.5, "bob", "42")]
SRT = """1
00:00:00,500 --> 00:00:02,250
[ann]: <i>Hello</i>
{\\an8}there

2
01:00:01,000 --> 01:00:02,500
[bob]: 42
"""
VTT = """WEBVTT

NOTE synthetic

first
00:00.500 --> 00:02.250 align:start
<v.loud ann>Hello <00:01.000>there</v>

second
01:00:01.000 --> 01:00:02.500
<v bob>42
"""
WHISPER_SEGMENTS = [
    {"start": turn.start, "end": turn.end, "speaker": turn.speaker, "text": f" {turn.text}"}
    for turn in EXPECTED_TURNS
]


def make_rttm_line(name="call", channel=1, start=0.5, speaker="ann"):
    return f"SPEAKER {name} {channel} {start} 1.75 <NA> <NA> {speaker} <NA> <NA>\n"


def write_file(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode())
    return path
