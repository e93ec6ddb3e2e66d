"""Sample turn files for one call: neutral speech at 1-3 s, then angry speech at 4-6 s."""

import pytest

import tonewise


def analyze_call(data, recognizer, file_name):
    directory = data.parent / "cases" / "turns"
    turns = tonewise.read_turns(directory / file_name)[""]
    return list(recognizer.timeline(directory / "call.wav", turns=turns))


@pytest.mark.parametrize(
    ("file_name", "expected_speakers", "expected_end_s"),
    [
        ("aws.json", ["spk_0", "spk_1"], 6),
        ("google.json", ["1", "2"], 6),
        ("azure.json", ["1", "2"], 6),
        ("deepgram.json", ["0", "1"], 6),
        ("assemblyai.json", ["A", "B"], 6),
        ("assemblyai_utterances.json", ["A", "B"], 6),
        ("turns.TextGrid", ["Ann Example", "Bo Sample"], 6),
        ("turns.eaf", ["Ann Example", "Bo Sample"], 6),
        ("zoom.vtt", ["Ann Example", "Bo Sample"], 6),
        ("transformers_null_end.json", [None, None], 7),
        ("transformers_reversed.json", [None, None], 6),
    ],
)
def test_gives_two_spans(data, recognizer, file_name, expected_speakers, expected_end_s):
    spans = analyze_call(data, recognizer, file_name)
    assert [(span.start, span.end, span.emotion, span.text) for span in spans] == [
        (1, 3, "neutral", "Good morning."),
        (4, expected_end_s, "angry", "The parcel is late."),
    ]
    assert [span.speaker for span in spans] == expected_speakers


@pytest.mark.parametrize("file_name", ["subtitles_utf-16.srt", "subtitles_cp1252.srt"])
def test_decodes_subtitles(data, recognizer, file_name):
    assert [span.text for span in analyze_call(data, recognizer, file_name)] == ["Déjà vu"]
