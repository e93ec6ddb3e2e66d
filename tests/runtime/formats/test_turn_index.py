import unicodedata

import pytest

from tests.runtime.formats.turn_files import (
    EXPECTED_TURNS,
    SRT,
    VTT,
    make_rttm_line,
    write_file,
)
from tonewise.runtime.errors import InputError
from tonewise.runtime.formats.turn_index import TurnIndex


def get_first_start_times(path, *files):
    turn_index = TurnIndex(path, files)
    return [turn_index.get_turns(file)[0].start for file in files]


def test_single_recording_ignores_recording_id(tmp_path):
    assert get_first_start_times(write_file(tmp_path / "x.rttm", make_rttm_line("waveform")), "call.wav") == [
        0.5
    ]


def test_matches_recording_ids_to_paths(tmp_path):
    names = ["monday/call", "friday/call", "Zoë_2", "take.1", "long.mp3"]
    path = write_file(
        tmp_path / "all.rttm", "".join(make_rttm_line(name, start=index) for index, name in enumerate(names))
    )
    nfd_name = unicodedata.normalize("NFD", "Zoë 2.wav")
    files = "in/monday/call.wav", "friday/call.wav", nfd_name, "take.1.wav", "long.mp3"
    assert get_first_start_times(path, *files) == [0, 1, 2, 3, 4]


def test_directory_matches_by_name_and_preferred_format(tmp_path):
    for name, text in {
        "a.srt": SRT,
        "a.rttm": make_rttm_line(start=7),
        "day/a.SRT": SRT,
        "b.wav.vtt": VTT,
    }.items():
        write_file(tmp_path / name, text)
    write_file(tmp_path / "unrelated.json", "invalid JSON")
    assert get_first_start_times(tmp_path, "a.wav", "day/a.wav", "b.wav") == [7, 0.5, 0.5]


def test_empty_turn_file_is_valid_only_in_directory(tmp_path):
    path = write_file(tmp_path / "call.srt", "")
    assert TurnIndex(tmp_path, ["call.wav"]).get_turns("call.wav") == []
    with pytest.raises(InputError, match="contains no turns"):
        TurnIndex(path, ["call.wav"])


@pytest.mark.parametrize("in_directory", [False, True])
def test_missing_or_ambiguous_match_fails_only_that_input(tmp_path, in_directory):
    path = write_file(tmp_path / "call.srt", SRT)
    path = tmp_path if in_directory else path
    turn_index = TurnIndex(path, ["call.wav", "call.mp3", "other.wav"])
    assert turn_index.get_turns("call.wav") == turn_index.get_turns("call.mp3") == EXPECTED_TURNS
    with pytest.raises(InputError, match=r"other\.wav: .* no turns for recording ID other"):
        turn_index.get_turns("other.wav")
    with pytest.raises(InputError, match="matches several inputs"):
        TurnIndex(path, ["monday/call.wav", "friday/call.wav"]).get_turns("friday/call.wav")
