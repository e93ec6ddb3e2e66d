import os

import pytest

from tonewise.runtime.audio.discovery import walk_audio_files, walk_files


@pytest.fixture
def root(tmp_path):
    for name in ("a/1.wav", "b.WAV", "c.txt", ".hidden/2.wav", "~$lock.wav", "__MACOSX/3.wav"):
        (path := tmp_path / name).parent.mkdir(exist_ok=True)
        path.touch()
    (tmp_path / "a" / "cycle").symlink_to(tmp_path)
    (tmp_path / "link").symlink_to(tmp_path / "a")
    return tmp_path


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, "a/1.wav b.WAV c.txt link/1.wav"),
        ({"files_first": True, "deduplicate": True}, "b.WAV c.txt a/1.wav"),
    ],
)
def test_walks_in_order_without_cycles(root, options, expected):
    assert list(walk_files(root, on_error=pytest.fail, **options)) == [
        root / name for name in expected.split()
    ]


def test_audio_walk_includes_broken_links_and_excludes_pipes(root):
    (root / "broken.wav").symlink_to("missing")
    os.mkfifo(root / "pipe.wav")
    names = [path.name for path in walk_audio_files(root, on_error=pytest.fail)]
    assert names == ["1.wav", "b.WAV", "broken.wav", "1.wav"]


def test_reports_unreadable_directory(tmp_path):
    errors = []
    assert list(walk_files(tmp_path / "missing", on_error=errors.append)) == []
    assert [error.filename for error in errors] == [str(tmp_path / "missing")]


def test_skips_source_code_with_an_audio_suffix(tmp_path):
    for name, content in {
        "a.ts": b"let a;\n",
        "b.sln": b"\xef\xbb\xbf\r\nMicrosoft",
        "c.al": b"U" * 2000,
        "d.MTS": b"G\0\n",
    }.items():
        (tmp_path / name).write_bytes(content)
    skipped = []
    assert [
        path.name for path in walk_audio_files(tmp_path, on_error=pytest.fail, on_skip=skipped.append)
    ] == ["c.al", "d.MTS"]
    assert [path.name for path in skipped] == ["a.ts", "b.sln"]
