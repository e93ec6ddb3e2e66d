import copy
import json
import math
from contextlib import suppress
from dataclasses import replace

import pytest

from tonewise.runtime.errors import InputError
from tonewise.runtime.formats.readers import parse_turns
from tonewise.runtime.types import Turn

# (start, end, party, text)
WORDS = [(0, 0.5, 0, "Good"), (0.5, 1.5, 0, "morning."), (1.5, 2, 1, "Too"), (2.25, 3, 1, "late!")]
UTTERANCES = [(0, 1.5, 0, "Good morning."), (1.5, 3, 1, "Too late!")]


def parse_document(document):
    return parse_turns(json.dumps(document)).get("", [])


def make_aws_items(label_key=None, prefix="", parties=(0, 1)):
    items = []
    for start, end, party, text in (word for word in WORDS if word[2] in parties):
        item = {"start_time": str(start), "end_time": str(end), "type": "pronunciation"}
        item["alternatives"] = [{"content": text.rstrip(".!")}]
        items.append(item | ({label_key: f"{prefix}{party}"} if label_key else {}))
        if text[-1] in ".!":
            items.append({"type": "punctuation", "alternatives": [{"content": text[-1]}]})
    return items


def make_aws_segments(label_key, prefix):
    return [
        {"start_time": str(start), "end_time": str(end), "transcript": text, label_key: f"{prefix}{party}"}
        for start, end, party, text in UTTERANCES
    ]


def make_google_result(make_word, parties=(0, 1), **fields):
    return {"alternatives": [{"words": [make_word(*word) for word in WORDS if word[2] in parties]}], **fields}


def make_google_v1_word(start, end, party, text):
    return {"startTime": f"{start}s", "endTime": f"{end}s", "word": text}


def make_google_v2_word(start, end, party, text):
    word = {"endOffset": f"{end}s", "word": text, "speakerLabel": str(party + 1)}
    return word | ({"startOffset": f"{start}s"} if start else {})


def make_google_sdk_word(start, end, party, text):
    start_time, end_time = (
        {"seconds": str(int(time)), "nanos": int(time % 1 * 1e9)} for time in (start, end)
    )
    return {"start_time": start_time, "end_time": end_time, "word": text, "speaker_tag": party + 1}


def make_deepgram_channel(parties, get_speaker=lambda party: None):
    words = [
        {"start": start, "end": end, "word": "x", "punctuated_word": text, "speaker": get_speaker(party)}
        for start, end, party, text in WORDS
        if party in parties
    ]
    return {"alternatives": [{"words": words}]}


def make_assemblyai_items(items, key="speaker", labels="AB"):
    return [
        {
            "start": int(start * 1000),
            "end": int(end * 1000),
            "text": text,
            "confidence": 0.9,
            key: labels[party],
        }
        for start, end, party, text in items
    ]


def map_utterances(make_item):
    return [make_item(*utterance) for utterance in UTTERANCES]


AWS_CHANNELS = {
    "channels": [
        {"channel_label": f"ch_{index}", "items": make_aws_items(parties=[index])} for index in (0, 1)
    ]
}
ASSEMBLYAI_RESPONSE = {"status": "completed", "audio_duration": 3, "utterances": None}
NO_LABELS = (None, None)
# Each document has the two UTTERANCES, with the given speakers and channels.
DOCUMENTS = {
    "AWS words": (
        {"results": {"items": make_aws_items("speaker_label", "spk_")}},
        ("spk_0", "spk_1"),
        NO_LABELS,
    ),
    "AWS speaker segments": (
        {
            "results": {
                "items": make_aws_items(),
                "speaker_labels": {"segments": make_aws_segments("speaker_label", "spk_")},
            }
        },
        ("spk_0", "spk_1"),
        NO_LABELS,
    ),
    "AWS channel words": (
        {"results": {"channel_labels": AWS_CHANNELS, "items": make_aws_items()}},
        NO_LABELS,
        (0, 1),
    ),
    "AWS channel segments": (
        {"results": {"audio_segments": make_aws_segments("channel_label", "ch_")}},
        NO_LABELS,
        (0, 1),
    ),
    "AWS Call Analytics": (
        {
            "Transcript": map_utterances(
                lambda start, end, party, text: {
                    "BeginOffsetMillis": start * 1000,
                    "EndOffsetMillis": end * 1000,
                    "ParticipantRole": ["AGENT", "CUSTOMER"][party],
                    "Content": text,
                }
            )
        },
        ("AGENT", "CUSTOMER"),
        NO_LABELS,
    ),
    "Google v1 with a cumulative last result": (
        {
            "done": True,
            "response": {
                "results": [
                    make_google_result(make_google_v1_word, [0], channelTag=1),
                    make_google_result(make_google_v1_word, [1], channelTag=1),
                    make_google_result(
                        lambda *word: make_google_v1_word(*word) | {"speakerTag": word[2] + 1}
                    ),
                ]
            },
        },
        ("1", "2"),
        NO_LABELS,
    ),
    "Google channels": (
        {
            "results": [
                make_google_result(make_google_v1_word, [index], channelTag=index + 1) for index in (0, 1)
            ]
        },
        NO_LABELS,
        (0, 1),
    ),
    "Google SDK": ({"results": [make_google_result(make_google_sdk_word), {}]}, ("1", "2"), NO_LABELS),
    "Google v2 batch": (
        {
            "results": {
                "gs://bucket/call.wav": {
                    "inlineResult": {"transcript": {"results": [make_google_result(make_google_v2_word)]}}
                }
            }
        },
        ("1", "2"),
        NO_LABELS,
    ),
    "Google without word times": (
        {
            "results": map_utterances(
                lambda start, end, party, text: {
                    "alternatives": [{"transcript": text}],
                    "resultEndTime": f"{end}s",
                }
            )
        },
        NO_LABELS,
        NO_LABELS,
    ),
    "Azure batch": (
        {
            "RecognizedPhrases": [
                {"RecognitionStatus": "NoMatch"},
                *map_utterances(
                    lambda start, end, party, text: {
                        "Channel": party,
                        "OffsetInTicks": start * 1e7,
                        "DurationInTicks": (end - start) * 1e7,
                        "NBest": [{"Display": text}],
                    }
                ),
            ]
        },
        NO_LABELS,
        (0, 1),
    ),
    "Azure ISO durations": (
        {
            "recognizedPhrases": map_utterances(
                lambda start, end, party, text: {
                    "channel": 0,
                    "speaker": party + 1,
                    "offset": f"PT0M{start}S",
                    "duration": f"PT{end - start}S",
                    "nBest": [{"display": text}],
                }
            )
        },
        ("1", "2"),
        NO_LABELS,
    ),
    "Azure fast": (
        {
            "phrases": map_utterances(
                lambda start, end, party, text: {
                    "speaker": party,
                    "offsetMilliseconds": start * 1000,
                    "durationMilliseconds": (end - start) * 1000,
                    "text": text,
                }
            )
        },
        ("0", "1"),
        NO_LABELS,
    ),
    "Deepgram words": (
        {"results": {"channels": [make_deepgram_channel([0, 1], int)]}},
        ("0", "1"),
        NO_LABELS,
    ),
    "Deepgram channels": (
        {"results": {"channels": [make_deepgram_channel([index]) for index in (0, 1)]}},
        NO_LABELS,
        (0, 1),
    ),
    "Deepgram speaker 0 on both channels": (
        {"results": {"channels": [make_deepgram_channel([index], lambda party: 0) for index in (0, 1)]}},
        ("ch0_0", "ch1_0"),
        (0, 1),
    ),
    "AssemblyAI words": (
        ASSEMBLYAI_RESPONSE | {"words": make_assemblyai_items(WORDS)},
        ("A", "B"),
        NO_LABELS,
    ),
    "AssemblyAI channels": (
        ASSEMBLYAI_RESPONSE
        | {"audio_channels": 2, "utterances": make_assemblyai_items(UTTERANCES, "channel", "12")},
        NO_LABELS,
        (0, 1),
    ),
    "AssemblyAI sentences": ({"sentences": make_assemblyai_items(UTTERANCES)}, ("A", "B"), NO_LABELS),
    "AssemblyAI array of words": (make_assemblyai_items(WORDS), ("A", "B"), NO_LABELS),
}


@pytest.mark.parametrize(("document", "speakers", "channels"), DOCUMENTS.values(), ids=DOCUMENTS)
def test_parses_service_transcript(document, speakers, channels):
    assert parse_document(document) == [
        Turn(start, end, speakers[party], text, channels[party]) for start, end, party, text in UTTERANCES
    ]


def generate_mutations(value):
    """Yield copies of `value` in which one nested value has a different type, or one key is missing."""
    yield from (None, "x", -1, [], {}, [1], True)
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(min(2, len(value))):
            for mutation in generate_mutations(value[key]):
                mutated = copy.copy(value)
                mutated[key] = mutation
                yield mutated
            mutated = copy.copy(value)
            del mutated[key]
            yield mutated


@pytest.mark.parametrize("name", DOCUMENTS)
def test_malformed_transcript_gives_valid_turns_or_input_error(name):
    for document in generate_mutations(DOCUMENTS[name][0]):
        with suppress(InputError):
            assert all(0 <= turn.start <= turn.end for turn in parse_document(document))


def test_keeps_channel_if_other_channel_is_silent():
    channels = [make_deepgram_channel([0]), make_deepgram_channel([])]
    assert [turn.channel for turn in parse_document({"results": {"channels": channels}})] == [0]


def test_array_of_integer_seconds_is_not_read_as_milliseconds():
    document = [{"start": 1000, "end": 1003, "text": "Good morning.", "confidence": 0.9}]
    assert parse_document(document) == [Turn(1000, 1003, text="Good morning.")]


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ([(0, 1, "a"), (1.7, 2, "b"), (2.8, 3, "c")], [(0, 2, "a b"), (2.8, 3, "c")]),
        ([(0, 5, "a."), (5, 11, "b"), (11, 12, "c."), (12, 13, "d")], [(0, 12, "a. b c."), (12, 13, "d")]),
        ([(0, 29, "a"), (29, 30, "b"), (30, 31, "c")], [(0, 30, "a b"), (30, 31, "c")]),
        ([(0, 1, "你"), (1, 2, "好")], [(0, 2, "你好")]),
    ],
)
def test_groups_words_by_pause_and_duration(words, expected):
    document = {"words": [{"start": start, "end": end, "word": word} for start, end, word in words]}
    assert [(turn.start, turn.end, turn.text) for turn in parse_document(document)] == expected


def make_chunks(*chunks):
    return {"chunks": [{"timestamp": [start, end], "text": text} for start, end, text in chunks]}


@pytest.mark.parametrize(
    ("timestamp", "expected_range"),
    [((4, None), (4, 8)), ((4, 0), (4, 8)), ((6, 4), (4, 8)), ((None, 6), (3, 6))],
)
def test_repairs_transformers_timestamp(timestamp, expected_range):
    turns = parse_document(make_chunks((1, 3, "a b"), (*timestamp, "c d"), (8, None, "e f")))
    assert [replace(turn, text=None) for turn in turns] == [
        Turn(1, 3),
        Turn(*expected_range),
        Turn(8, math.inf),
    ]


def test_groups_transformers_words():
    assert parse_document(make_chunks((1, 1.3, " Good"), (1.3, 2, " morning"))) == [
        Turn(1, 2, text="Good morning")
    ]


@pytest.mark.parametrize(
    ("document", "expected_message"),
    [
        (make_chunks((20, 28, "a b"), (28, 0, ""), (0, 5, "c d")), "chunk 3: the timestamps restart at 0 s"),
        ({"results": [{"alternatives": [{"transcript": "Hi"}]}]}, "result 1: .*enableWordTimeOffsets"),
        ({"results": {"gs://a": {}, "gs://b": {}}}, "has 2 recordings"),
        ({"results": {"audio_segments": [{"start_time": "1"}]}}, "AWS Transcribe .*'end_time' is missing"),
        ({"phrases": [{"offset": 100, "duration": 5}]}, "phrase 1: expected offsetInTicks"),
        (
            make_assemblyai_items(UTTERANCES, "channel", "01"),
            "invalid channel '0'; expected an integer from 1",
        ),
    ],
)
def test_rejects_unusable_transcript(document, expected_message):
    with pytest.raises(InputError, match=expected_message):
        parse_document(document)
