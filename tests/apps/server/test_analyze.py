import json
import subprocess
import sys

import numpy as np
import pytest
import requests

from tests.support.speech import EMOTIONS, encode_audio, encode_wav, load_utterances, strip_source_fields
from tonewise import Turn
from tonewise.runtime.formats import FORMATS

TURNS = "SPEAKER {0} 1 0 2.2 <NA> <NA> ann <NA> <NA>\r\nSPEAKER {0} 1 2.4 4 <NA> <NA> bo <NA> <NA>\r\n"


def test_all_interfaces_give_same_spans(server, call_samples, expected_spans):
    command = [sys.executable, "-m", "tonewise", "analyze", "-", "--format", "json"]
    cli_output = subprocess.run(
        command, input=encode_wav(call_samples), capture_output=True, check=True
    ).stdout
    assert strip_source_fields(json.loads(cli_output)["spans"]) == expected_spans
    assert strip_source_fields(server.analyze(encode_wav(call_samples)).json()["spans"]) == expected_spans
    assert strip_source_fields(server.stream(call_samples.tobytes())) == expected_spans


def test_splits_simultaneous_speakers_by_channel(server, recognizer, data):
    neutral, angry = load_utterances(data, "03a02Nc", "03a02Nc"), load_utterances(data, "03a05Wa")
    stereo = encode_wav(neutral, np.pad(angry, (0, len(neutral) - len(angry))))  # Overlapping speech.
    command = [sys.executable, "-m", "tonewise", "analyze", "-", "--split-channels", "--format", "json"]
    cli_output = json.loads(subprocess.check_output(command, input=stereo))["spans"]
    assert {(span["channel"], span["emotion"]) for span in cli_output} == {(0, "neutral"), (1, "angry")}
    assert strip_source_fields(
        server.analyze(stereo, split_channels="true").json()["spans"]
    ) == strip_source_fields(cli_output)
    spans = recognizer.timeline(stereo, split_channels=True)
    assert strip_source_fields(
        sorted(spans, key=lambda span: (span.start, span.channel))
    ) == strip_source_fields(cli_output)


@pytest.mark.parametrize("name", ["table", *FORMATS])
def test_serves_every_format(server, call_samples, name):
    response = server.analyze(encode_wav(call_samples), format=name)
    assert response.headers["Content-Type"].startswith(FORMATS.get(name, FORMATS["rttm"]).media_type)
    assert all(emotion in response.text for emotion in EMOTIONS)


def test_options_match_python_api(server, recognizer, call_samples):
    stereo = encode_wav(call_samples, np.roll(call_samples, 40_000))
    response = server.analyze(stereo, whole="true", split_channels="true", labels="sad, angry")
    spans = recognizer.among(["angry", "sad"]).timeline(stereo, whole=True, split_channels=True)
    assert strip_source_fields(response.json()["spans"]) == strip_source_fields(spans)


def test_disables_self_baseline(server, recognizer, call_samples):
    unnormalized_spans = strip_source_fields(
        recognizer.with_self_baseline(False).timeline(encode_wav(call_samples))
    )
    assert unnormalized_spans != strip_source_fields(recognizer.timeline(encode_wav(call_samples)))
    assert (
        strip_source_fields(server.analyze(encode_wav(call_samples), self_baseline="false").json()["spans"])
        == unnormalized_spans
    )
    assert (
        strip_source_fields(server.stream(call_samples.tobytes(), "self_baseline=false"))
        == unnormalized_spans
    )


def test_accepts_options_in_query(server, call_samples):
    response = requests.post(
        f"{server.url}/v1/analyze?summary=1&sort=sad", files={"file": ("é.wav", encode_wav(call_samples))}
    )
    [row] = response.json()["summary"]
    assert (row["file"], row["sort"], set(row["shares"])) == ("é.wav", "sad", set(EMOTIONS))


@pytest.mark.parametrize(
    "turns", [TURNS.format("any").replace("\n", ""), "\ufeff" + TURNS.format("x") + TURNS.format("call")]
)
def test_uses_uploaded_segments(server, call_samples, turns):
    spans = server.analyze(encode_wav(call_samples), ("segments", turns.encode())).json()["spans"]
    assert [(span["speaker"], span["emotion"]) for span in spans] == [("ann", "neutral"), ("bo", "angry")]


def test_matches_turns_across_unicode_forms(server, call_samples):
    turns, name = TURNS.format("x").replace("ann", "eve") + TURNS.format("Zo\u00eb_2"), "Zoe\u0308 2.wav"
    spans = server.analyze(encode_wav(call_samples), ("segments", turns.encode()), name=name).json()["spans"]
    assert [(span["file"], span["speaker"]) for span in spans] == [(name, "ann"), (name, "bo")]


def test_baseline_matches_python_api(server, recognizer, call_samples, enrollment_samples, expected_spans):
    halves = [encode_wav(half) for half in np.array_split(enrollment_samples, 2)]
    response = server.analyze(encode_wav(call_samples), *(("baseline", half) for half in halves))
    assert (
        strip_source_fields(response.json()["spans"])
        == strip_source_fields(recognizer.for_speaker(halves).timeline(encode_wav(call_samples)))
        != expected_spans
    )
    assert (
        "needs 2 s of speech"
        in server.analyze(encode_wav(call_samples), ("baseline", encode_wav(call_samples[:24_000]))).text
    )


def test_applies_baseline_to_one_speaker(server, recognizer, call_samples, enrollment_samples):
    audio, enrollment = encode_wav(call_samples), encode_wav(enrollment_samples)
    segments = ("segments", TURNS.format("call").replace("bo", "Zo\u00eb").encode())
    turns = [Turn(0, 2.2, "ann"), Turn(2.4, 6.4, "Zo\u00eb")]
    default_spans = strip_source_fields(recognizer.timeline(audio, turns=turns))
    enrolled_spans = strip_source_fields(recognizer.for_speaker(enrollment).timeline(audio, turns=turns))
    response = server.analyze(audio, segments, ("baseline.Zoe\u0308", enrollment))
    assert (
        strip_source_fields(response.json()["spans"])
        == [default_spans[0], enrolled_spans[1]]
        != default_spans
    )

    response = server.analyze(audio, segments, ("baseline.eve", enrollment))
    assert response.status_code == 422 and "no speaker eve" in response.json()["detail"]


def test_applies_baseline_to_one_channel(server, call_samples, enrollment_samples):
    def analyze_stereo(*fields):
        files = [(field, encode_wav(enrollment_samples)) for field in fields]
        return server.analyze(
            encode_wav(call_samples, call_samples), *files, whole="true", split_channels="true"
        ).json()

    default_spans, enrolled_spans = analyze_stereo()["spans"], analyze_stereo("baseline")["spans"]
    assert analyze_stereo("baseline.1")["spans"] == [default_spans[0], enrolled_spans[1]] != default_spans
    assert "call.wav: has no channel 2" in analyze_stereo("baseline.2")["detail"]


def test_reads_files_spooled_to_disk(server, recognizer, call_samples, enrollment_samples):
    audio, enrollment = encode_wav(np.tile(call_samples, 5)), encode_wav(*[enrollment_samples] * 8)
    segments = TURNS.format("call").encode() + b"\n" * (1 << 20)
    assert min(len(audio), len(enrollment)) > 1 << 20
    turns = [Turn(0, 2.2, "ann"), Turn(2.4, 6.4, "bo")]
    spans = recognizer.for_speaker(enrollment, who="bo").timeline(audio, turns=turns)
    response = server.analyze(audio, ("baseline.bo", enrollment), ("segments", segments))
    assert strip_source_fields(response.json()["spans"]) == strip_source_fields(spans)


def test_silence_has_no_spans(server):
    assert server.analyze(encode_wav(np.zeros(16000))).json() == {"spans": []}


@pytest.mark.parametrize(
    ("files", "fields", "message"),
    [
        ([], {"format": "doc"}, "format: Input should be 'table'"),
        ([], {"split": "true"}, "split: unknown option"),
        ([], {"labels": "angry,bored"}, "no class 'bored'"),
        ([], {"whole": "true", "summary": "true"}, "mutually exclusive"),
        ([], {"summary": "true", "format": "vtt"}, "cannot be written as vtt"),
        ([], {"sort": "sad"}, "sort requires"),
        ([], {"baseline": "hello.wav"}, "baseline: must be a file"),
        ([], {"baseline.ann": "hello.wav"}, "baseline.ann: must be a file"),
        ([("baseline.ann", b"")], {}, "baseline.ann: expected baseline.SPEAKER"),
        ([("baseline.0", b"")], {}, "baseline.0: expected baseline.SPEAKER"),
        ([("baseline.", b""), ("segments", b"")], {}, "baseline.: expected baseline.SPEAKER"),
        ([("baseline", b""), *[("baseline.0", b"")] * 16], {"split_channels": "1"}, "at most 16 files"),
        ([("file", b"")], {}, "send one"),
        ([("baseline", b"")], {}, "baseline: the file is empty"),
        ([("segments", b"words")], {}, "segments: line 1"),
        ([("segments", bytes(range(256)))], {}, "segments: not text"),
        ([("segments", (TURNS.format("a") + TURNS.format("b")).encode())], {}, "no turns for call"),
    ],
)
def test_rejects_invalid_fields(server, files, fields, message):
    response = server.analyze(encode_wav(np.zeros(160)), *files, **fields)
    assert response.status_code == 422
    assert message in response.json()["detail"]


@pytest.mark.parametrize("content", [b"", b"not audio", b"#EXTM3U\n#EXTINF:1,\nother.wav\n"])
def test_non_audio_error_names_file(server, content):
    response = server.analyze(content, name="notes.wav")
    assert (response.status_code, response.json()["detail"][:11]) == (422, "notes.wav: ")


def test_keeps_spans_before_corruption(server, call_samples):
    flac = bytearray(encode_audio(np.tile(call_samples, 2), "flac", "flac"))
    tenth_bytes = len(flac) // 10
    flac[6 * tenth_bytes : 8 * tenth_bytes] = bytes(2 * tenth_bytes)
    response = server.analyze(bytes(flac))
    assert (response.status_code, "corrupt" in response.json()["detail"]) == (422, True)
    assert [span["emotion"] for span in response.json()["spans"][:3]] == EMOTIONS


def test_rejects_non_multipart_body(server):
    response = requests.post(f"{server.url}/v1/analyze", encode_wav(np.zeros(160)))
    assert (response.status_code, "-F file=@" in response.text) == (415, True)


def test_serves_card_health_and_metrics(serve, recognizer, call_samples):
    server = serve()
    assert server.get("/health").json() == {"status": "ok"}
    card = server.get("/v1/model").json()
    assert card["labels"] == list(card["colours"]) == recognizer.labels
    (
        server.analyze(encode_wav(call_samples), name="secret.wav"),
        server.stream(call_samples.tobytes()),
        server.get("/secret"),
    )
    assert server.get_metric("tonewise_audio_seconds_total") == pytest.approx(
        2 * len(call_samples) / 16000, abs=0.01
    )
    assert server.get_metric("tonewise_spans_total", emotion="angry") == 2
    assert server.get_metric("tonewise_reply_seconds_count", route="/v1/analyze", status="200") == 1
    assert server.get_metric("tonewise_reply_seconds_count", route="/v1/stream", status="101") == 1
    assert "secret" not in server.get("/metrics").text


def test_turn_files_in_other_encodings_or_with_an_open_end(server, data):
    directory = data.parent / "cases" / "turns"

    def analyze_turns(name):
        response = server.analyze(
            (directory / "call.wav").read_bytes(), ("segments", (directory / name).read_bytes())
        )
        return response.json()["spans"]

    for name in ("subtitles_utf-16.srt", "subtitles_cp1252.srt"):
        assert any("Déjà vu" in span["text"] for span in analyze_turns(name))
    assert analyze_turns("transformers_null_end.json")[-1]["end"] == 7
