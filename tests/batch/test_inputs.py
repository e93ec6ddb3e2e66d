import os
import unicodedata

import pytest

from tonewise.batch.inputs import find_inputs


@pytest.fixture(autouse=True)
def empty_working_directory(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)


def test_walks_directories_in_order_without_duplicates(tmp_path, save):
    for name in ["b.WAV", "a/z.mp3", "c.wav", "notes.txt", "._c.wav", ".git/x.wav"]:
        save(f"calls/{name}")
    (tmp_path / "calls/a/loop").symlink_to(tmp_path / "calls")
    (tmp_path / "calls/broken_link.wav").symlink_to(tmp_path / "missing.wav")
    os.mkfifo("calls/pipe.wav")
    inputs, error_messages = find_inputs(["./calls/c.wav", "calls", "-", "named.txt"])
    files = ["./calls/c.wav", "calls/a/z.mp3", "calls/b.WAV", "calls/broken_link.wav", "-", "named.txt"]
    assert ([input_file.file for input_file in inputs], error_messages) == (files, [])


@pytest.mark.parametrize(
    ("files", "names"),
    [
        (["a/x.wav", "b/y.1.wav", "-"], ["x", "y.1", "stdin"]),
        (["in/a/x.wav", "in/b/x.wav", "in/y.wav", "-"], ["a/x", "b/x", "y", "stdin"]),
        (["x.wav", "x.mp3", "X.mp3"], ["x", "x.mp3", "X.mp3.mp3"]),
        (["a b.wav", "a_b.wav"], ["a b", "a_b.wav"]),
        (["é.wav", unicodedata.normalize("NFD", "é.wav")], ["é", unicodedata.normalize("NFD", "é.wav")]),
        (["../x.wav", "in/x.wav"], ["x", "{directory}/in/x"]),
    ],
)
def test_assigns_short_unique_names(tmp_path, files, names):
    assert [input_file.name for input_file in find_inputs(files)[0]] == [
        name.format(directory=tmp_path.name) for name in names
    ]
