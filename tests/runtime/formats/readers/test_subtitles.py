import pytest

from tonewise.runtime.formats.readers import parse_turns


def parse_cues(*payloads, header="WEBVTT\n\n"):
    cues = (
        f"00:0{index}.000 --> 00:0{index + 1}.000\n{payload}\n\n" for index, payload in enumerate(payloads)
    )
    return [(turn.speaker, turn.text) for turn in parse_turns(header + "".join(cues))[""]]


@pytest.mark.parametrize("header", ["WEBVTT\n\n", ""])
@pytest.mark.parametrize(
    "name", ["Ann Example", "ann", "Dr. Zoë van Berg (she/her)", "Lee, Ann", "iPhone", "王伟"]
)
def test_name_prefix_is_speaker(header, name):
    assert parse_cues(f"{name}: Note: it is 10:30", "Bo: Yes", "Note: unattributed", header=header) == [
        (name, "Note: it is 10:30"),
        ("Bo", "Yes"),
        (None, "Note: unattributed"),
    ]


@pytest.mark.parametrize(
    "payloads",
    [
        ["Note: it is late"],
        ["Note: it is late", "NOTE: very late", "Warning: wet floor"],
        ["Step 1: open it", "Step 2: close it"],
        ["Paris: a large city", "It is in France"],
        ["The answer is this: no"],
        ["See you at 10:30", "https://example.com"],
    ],
)
def test_other_prefix_is_text(payloads):
    assert parse_cues(*payloads) == [(None, payload) for payload in payloads]


def test_name_prefix_is_text_if_cues_have_voices():
    assert parse_cues("<v Ann>Bo: come here") == [("Ann", "Bo: come here")]


def test_whitespace_only_line_does_not_end_cue():
    assert parse_cues(" \nfirst", "second\n\t\nline", "last\n \nline") == [
        (None, "first"),
        (None, "second line"),
        (None, "last line"),
    ]


@pytest.mark.parametrize(
    "payload", ["<v Ann>Hi</v>\n<v Bo>Go</v> <v Ann>there", "<v Ann>Hi there <v.loud Bo>Go"]
)
def test_cue_with_two_voices_gives_two_turns(payload):
    assert parse_cues(payload) == [("Ann", "Hi there"), ("Bo", "Go")]


def test_roll_up_captions_are_not_repeated():
    payloads = [
        " \ngood<00:00.500><c> morning</c>",
        "good morning\n ",
        "good morning\ntoo<00:02.500><c> late</c>",
    ]
    assert parse_cues(*payloads) == [(None, "good morning"), (None, "too late")]
