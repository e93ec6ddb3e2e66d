import pytest


@pytest.fixture
def make_corpus(tmp_path):
    """Write dummy `audio_paths` and `files` (path to content) below a directory named `custom`."""

    def write_files(*audio_paths, files=None):
        root = tmp_path / "custom"
        for name, content in (dict.fromkeys(audio_paths, b"RIFF") | (files or {})).items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return root

    return write_files
