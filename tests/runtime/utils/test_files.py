import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from tonewise.runtime.errors import InputError
from tonewise.runtime.utils.files import decode_text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"])
@pytest.mark.parametrize("name", ["Déjà vu", "José", "Zoë", "Größe", "“€5”…", "Ann"])
def test_decodes_short_text(encoding, name):
    assert decode_text(f"path,speaker\r\na.wav,{name}".encode(encoding)) == f"path,speaker\na.wav,{name}"


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_decodes_accent_after_long_ascii_prefix(encoding):
    text = "a.wav,ann\n" * 50_000 + "b.wav,José\n"
    assert decode_text(text.encode(encoding)) == text


@settings(max_examples=300)
@given(st.text(st.characters(codec="utf-8", exclude_characters="\0\r\ufeff")))
@example('<?xml version="1.0" encoding="windows-1252"?><a>é</a>')
@example("RIFF\x01\x02 Ã© +AGE- \x1b$B")
def test_valid_utf8_is_never_misread(text):
    assert decode_text(text.encode()) == text


@pytest.mark.parametrize("content", [bytes(range(256)), "José".encode("utf-16")[:-1]])
def test_rejects_undecodable_content(content):
    with pytest.raises(InputError, match="not text in UTF-8, UTF-16 or Windows-1252"):
        decode_text(content)
