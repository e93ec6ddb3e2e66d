import pytest

from tests.support.audio import SAMPLE_RATE, make_wav_header


@pytest.mark.parametrize("sample_count", [0, 1, 399])
def test_short_clip_has_no_emotion(server, sample_count):
    pcm = (bytes(range(256)) * 4)[: 2 * sample_count]
    assert not any("emotion" in message for message in server.stream(pcm))
    response = server.analyze(make_wav_header(1, SAMPLE_RATE) + pcm, whole="true")
    if sample_count:
        assert [span["emotion"] for span in response.json()["spans"]] == [None]
    else:
        assert 400 <= response.status_code < 500 and "no audio" in response.text
